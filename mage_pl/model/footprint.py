"""How much memory a rank will need, from a model's outline alone."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from mage_pl.core.sampler import Sizes
from mage_pl.core.settings import PolicySettings
from mage_pl.model.shards import layers


def token_values(config: Any) -> int:
    """How many values the keys and values of one token have, in all layers."""
    text = config.get_text_config()
    heads = getattr(text, "num_attention_heads", 0)
    width = getattr(text, "head_dim", None) or text.hidden_size // max(heads, 1)
    shared = getattr(text, "num_key_value_heads", None) or heads
    return int(2 * text.num_hidden_layers * shared * width)


@dataclass(frozen=True)
class Footprint:
    """Every size is in bytes, on one rank.

    Attributes:
        outline: The model, with no weights in it.
        width: The bytes of a value that is computed with.
        shards: The ranks among which FSDP divides the weights.
        reference: Whether KL needs the logits of the start.
    """

    outline: Any
    settings: PolicySettings
    width: int
    shards: int = 1
    reference: bool = False

    @property
    def whole(self) -> float:
        """The weights, unsharded."""
        if self.settings.lora:
            return _count(self.outline) * self.width + self.trained
        return self.trained

    @property
    def trained(self) -> float:
        """Those that are trained, which are in float32."""
        if not (lora := self.settings.lora):
            return 4 * _count(self.outline)
        adapted = (
            linear.in_features + linear.out_features
            for layer in layers(self.outline)
            for name, linear in layer.named_modules()
            if isinstance(linear, nn.Linear) and name.endswith(tuple(lora.targets or [""]))
        )
        return 4 * lora.rank * sum(adapted)

    def sizes(self, device: float) -> Sizes:
        token = token_values(self.outline.config) * self.width
        return Sizes(_count(self.outline) * self.width, token, device)

    def held(self) -> dict[str, float]:
        """What stays from step to step."""
        parts = {"weights": self.whole, "AdamW": 2 * self.trained}
        if self.reference and not self.settings.lora:
            embeddings = _count(self.outline.get_input_embeddings())
            parts["KL's copy"] = (_count(self.outline) - embeddings) * self.width + 4 * embeddings
        return {name: size / self.shards for name, size in parts.items()}

    def gradients(self) -> float:
        """With the layers that FSDP has gathered: two, and all that lies outside them."""
        each = [_count(layer) for layer in layers(self.outline)] or [0]
        gathered = _count(self.outline) - sum(each) + 2 * max(each) if self.shards > 1 else 0
        return self.trained / self.shards + gathered * (self.width if self.settings.lora else 8)

    def activations(self, tokens: int, trained_tokens: int) -> float:
        """Of one micro-batch, where its backward pass begins."""
        text, lora = self.outline.config.get_text_config(), self.settings.lora
        experts, stream = getattr(text, "num_experts_per_tok", None) or 1, text.hidden_size * 4
        each = []
        for layer in layers(self.outline) or [self.outline]:
            matrices = [weight for weight in layer.parameters() if weight.ndim > 1]
            values = sum(sum(w.shape[-2:]) * (experts if w.ndim > 2 else 1) for w in matrices)
            each.append(tokens * (values * self.width + 4 * stream) + self._cast(_count(layer)))
        if self.settings.activation_checkpointing:
            each = [2 * max(each), *[tokens * stream] * len(each)]
        logits = 2 * trained_tokens * text.vocab_size * self.width  # with their gradient
        output = text.vocab_size * text.hidden_size
        return float(sum(each) + logits + self._cast(output) + (0 if lora else 4 * output))

    def _cast(self, count: int) -> int:
        """Autocast's copy of weights in float32, which the backward pass needs."""
        return 0 if self.settings.lora or self.width == 4 else count * self.width


def _count(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())
