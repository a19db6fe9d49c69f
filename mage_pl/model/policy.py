"""The language model, with the two ways to get its logits: a token tree, and padded rows."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.utils.checkpoint import checkpoint

from mage_pl.core.messages import Tokens
from mage_pl.core.settings import RolloutSettings
from mage_pl.model import attention, probe, reach, scratch
from mage_pl.model.backend import Backend, Plan
from mage_pl.model.cpu.backend import Backends
from mage_pl.model.loading import Source
from mage_pl.model.shards import layers, like, whole
from mage_pl.model.tree import TokenTree
from mage_pl.rollout.chat import Chat

_CACHE_NAMES = "cache", "past_key_values", "cache_params"  # by model, and by version


class Policy(nn.Module):
    """A causal model and its chat template.

    Attributes:
        uses_tree: Whether shared prefixes can be computed once.
        attends_by_blocks: Whether its layers take our attention for that, in place of a mask.
        reuses_rows, joins_rows: With no tree, whether sampling can use the model's own cache, and
            whether rows of several lengths can share one.
        switch: Sequences longer than this cannot share a pass, or a cache, with the others.
        is_part: Whether it is the language model alone of a checkpoint that holds more.
        context: The most tokens that one prompt and its reply may have.
    """

    def __init__(
        self,
        source: Source,
        rollout: RolloutSettings,
        dtype: torch.dtype = torch.float32,
        seed: int = 0,
        *,
        reference: bool = False,
    ) -> None:
        super().__init__()
        self.settings = settings = source.settings
        self.model, self.dtype = source.load(dtype, seed), dtype
        self.tokenizer, self.merges = source.tokenizer, source.merges
        self.is_part = type(self.base.config) is not type(source.config)
        self.chat = Chat(
            self.tokenizer, settings.chat_options, _stop_ids(self.base), rollout.max_prompt_tokens
        )
        self._inputs = set(inspect.signature(self.base.forward).parameters)
        self._cache_name = next(filter(self.takes, _CACHE_NAMES), "cache")
        self._as_reference = False
        self._borrowed: dict[str, Tensor] | None = None
        self.train(False)
        self._choose_paths(rollout)
        self.frozen = _frozen(self.model, dtype) if reference and not settings.lora else None
        self._start = self.snapshot() if reference and settings.lora and source.adapter else {}
        self._backends = Backends(self)
        for layer in layers(self.base) if settings.activation_checkpointing else ():
            layer.forward = partial(_recomputed, layer.forward)  # transformers' needs training mode

    def _choose_paths(self, rollout: RolloutSettings) -> None:
        self.context, self.switch = reach.context(self.base), reach.switch(self.base)
        replies = max(rollout.action.max_tokens, rollout.reflection.max_tokens)
        longest = min(rollout.max_prompt_tokens + replies, self.context)
        limit = min(_tree_limit(self.base), self.switch)
        self.uses_tree = self.settings.token_tree and longest <= limit
        self.attends_by_blocks, self.reuses_rows, self.joins_rows = False, True, True
        if self.settings.name == scratch.NAME:  # which is of our own making
            self.attends_by_blocks = self.uses_tree and attention.adopt(self.base)
        else:
            probe.narrow(self)
        if self.uses_tree:
            self.context = min(self.context, limit)

    def takes(self, argument: str) -> bool:
        return argument in self._inputs

    @property
    def base(self) -> Any:
        """The transformers model, with any adapters in its layers."""
        return self.model.get_base_model() if self.settings.lora else self.model

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def is_snapshot(self) -> bool:
        return self._borrowed is not None

    @property
    def backend(self) -> Backend:
        return self._backends.of(self)

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode: with dropout, the update would not see what was sampled from."""
        return super().train(False)

    @contextmanager
    def reference(self) -> Iterator[None]:
        """Give the logits of the start: no adapter or the first one, or else a frozen copy."""
        with torch.no_grad(), ExitStack() as held:
            if self._start:
                held.enter_context(self.holding(self._start))
            elif self.settings.lora:
                held.enter_context(self.model.disable_adapter())
            self._as_reference = not self.settings.lora
            try:
                yield
            finally:
                self._as_reference = False

    @contextmanager
    def holding(self, snapshot: dict[str, Tensor]) -> Iterator[None]:
        """Other values in the trained weights, for a while. Under FSDP each rank sets its shard."""
        weights = {name: p for name, p in self.base.named_parameters() if name in snapshot}
        own = {name: weight.clone() for name, weight in weights.items()}
        try:
            for name, weight in weights.items():
                weight.copy_(like(snapshot[name], weight))
            yield
        finally:
            for name, weight in weights.items():
                weight.copy_(own[name])

    def snapshot(self) -> dict[str, Tensor]:
        """A copy of the trained weights. Under FSDP all ranks must call this."""
        trained = ((name, p) for name, p in self.base.named_parameters() if p.requires_grad)
        return {name: whole(weight.detach()).to("cpu", copy=True) for name, weight in trained}

    def take(self, snapshot: dict[str, Tensor]) -> None:
        self.base.load_state_dict(snapshot, strict=False)

    def identity(self) -> Any:
        """What decides how it plays. Adapters that were never trained change nothing."""
        weights = self.model.named_parameters()
        sums = {name: whole(weight.detach()).double().sum().item() for name, weight in weights}
        trained = any(total for name, total in sums.items() if "_B" in name.partition("lora")[2])
        kept = [f"{total:.6g}" for name, total in sums.items() if trained or "lora_" not in name]
        return [kept, self.settings.chat_options, self.settings.scratch.words, *self.merges]

    def with_weights(self, snapshot: dict[str, Tensor]) -> Self:
        """A policy for sampling that shares all other weights with this one."""
        other = copy.copy(self)
        other._borrowed = {name: weight.to(self.device) for name, weight in snapshot.items()}
        return other

    def tree_logits(
        self,
        tree: TokenTree,
        queries: Sequence[int],
        plan: Plan,
        keep: Sequence[int],
        cache: Any = None,
    ) -> Tensor:
        """Compute the nodes `queries`, and give the logits of those at the indices `keep`."""
        logits, _ = self.forward(
            self.tensor([[tree.tokens[node] for node in queries]]),
            keep,
            cache,
            use_cache=cache is not None,
            position_ids=self.tensor([[tree.positions[node] for node in queries]]),
            attention_mask=plan.mask,
            **({"blocks": plan} if self.attends_by_blocks else {}),
        )
        return logits.squeeze(0)

    def row_logits(self, rows: Sequence[Tokens], sites: Sequence[tuple[int, int]]) -> Tensor:
        """The logits at each (row, position). Padding is on the right, where nothing sees it."""
        width = max(map(len, rows))
        ids = self.tensor([[*row, *[0] * (width - len(row))] for row in rows])
        row_numbers, positions = np.array(sites).T
        keep, columns = np.unique(positions, return_inverse=True)
        logits, _ = self.forward(ids, keep.tolist(), attention_mask=torch.ones_like(ids))
        return logits[self.tensor(row_numbers), self.tensor(columns)]

    def forward(
        self, ids: Tensor, keep: Sequence[int], cache: Any = None, **inputs: Any
    ) -> tuple[Tensor, Any]:
        """The logits at the positions `keep` of every row, and the model's cache."""
        model = self.frozen if self._as_reference else self.base
        assert model is not None, "this policy was built without a reference"
        inputs = {"use_cache": False, **inputs} | (
            {} if cache is None else {self._cache_name: cache}
        )
        if keeps := self.takes("logits_to_keep"):
            inputs["logits_to_keep"] = self.tensor(keep)
        mixed = self.dtype != torch.float32
        with torch.autocast(self.device.type, torch.bfloat16, enabled=mixed, cache_enabled=False):
            if self._borrowed is None:
                output = model(input_ids=ids, **inputs)
            else:
                output = functional_call(model, self._borrowed, (), {"input_ids": ids, **inputs})
        logits = output.logits if keeps else output.logits[:, self.tensor(keep)]
        return logits, getattr(output, self._cache_name, None)

    def save_adapter(self, folder: Path | None) -> None:
        own = ((k, p) for k, p in self.model.named_parameters() if p.requires_grad or "lora_" in k)
        weights = {name: whole(weight.detach()).cpu() for name, weight in own}
        if folder:
            self.model.save_pretrained(folder, state_dict=weights, save_embedding_layers=False)

    def save_weights(self, folder: Path | None) -> None:
        """In the type that they are computed in. One is gathered at a time, and tied ones once."""
        weights, seen = {}, set()
        for name, weight in self.base.state_dict(keep_vars=True).items():
            if "lora_" not in name and id(weight) not in seen:
                seen.add(id(weight))
                dtype = self.dtype if isinstance(weight, nn.Parameter) else weight.dtype
                gathered = whole(weight.detach().to(dtype))
                if folder:
                    weights[name.replace(".base_layer", "")] = gathered.cpu()
        if folder:
            self.base.should_save_on_this_rank = bool  # else only the first node's first would
            self.base.save_pretrained(folder, state_dict=weights)
            self.tokenizer.save_pretrained(folder)

    def tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self.device)


def _frozen(model: Any, dtype: torch.dtype) -> Any:
    """A copy, with its linear layers in `dtype`, to which they would be cast for every use."""
    weights = {layer.weight for layer in model.modules() if type(layer) is nn.Linear}
    weights -= {model.get_input_embeddings().weight}
    cast = {id(w): nn.Parameter(w.detach().to(dtype, copy=True)) for w in weights}
    return copy.deepcopy(model, cast).requires_grad_(False)


def _recomputed(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    return checkpoint(partial(forward, **kwargs), *args, use_reentrant=False)


def _stop_ids(model: Any) -> list[int]:
    configs = model.generation_config, model.config.get_text_config()
    named = [getattr(config, "eos_token_id", None) for config in configs]
    return [int(i) for ids in named if ids is not None for i in np.atleast_1d(ids)]


def _tree_limit(model: Any) -> float:
    """The longest sequence for which a token tree gives the model's own logits.

    That is none unless tokens meet only in masked attention and are placed by position ids. A
    tree's mask also bypasses a sliding window, so a sequence must fit within it.
    """
    kinds = getattr(model.config.get_text_config(), "layer_types", None) or ()
    if not (
        model.is_backend_compatible()
        and set(kinds) <= {"full_attention", "sliding_attention"}
        and "position_ids" in inspect.signature(model.forward).parameters
    ):
        return 0
    return reach.window(model)
