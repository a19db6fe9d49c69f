"""The decoder layer of the Llama family in few operations, for passes over a token tree.

All its weights but the adapters must be frozen.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mage_pl.model.adapters import is_plain
from mage_pl.model.cpu.decoding import Decoder, Keep, linears
from mage_pl.model.cpu.operations import Gate, Norm, Rotate
from mage_pl.model.cpu.tree_attention import Paths, Tiles
from mage_pl.model.pool import Pool

Project = Callable[[Any, Tensor], Tensor]  # what a linear layer makes of an input
_FAMILY = {
    f"transformers.models.{name}.modeling_{name}" for name in ("llama", "mistral", "qwen2", "qwen3")
}
_MIN_WIDTH = 256  # a narrower model gains less than it costs to build the kernels


def suits(model: Any) -> bool:
    config = model.config
    ours = type(model).__module__ in _FAMILY and config.hidden_act == "silu"
    if not ours or config.hidden_size < _MIN_WIDTH:
        return False
    layers = model.model.layers
    frozen = all("lora_" in name for name, p in layers.named_parameters() if p.requires_grad)
    return frozen and all(is_plain(linear) for layer in layers for linear in linears(layer))


@dataclass(frozen=True)
class Pass:
    """How the layers compute one pass. In sampling, `cache` holds the keys and values."""

    attend: Paths | Tiles
    project: Project
    cache: Pool | None = None
    keep: Keep | None = None
    decoders: Mapping[Any, Decoder] = field(default_factory=dict)  # by layer
    mask = torch.zeros(1, 1, 1, 1)  # so that transformers makes none

    def linear(self, linear: Any, x: Tensor) -> Tensor:
        output = self.project(linear, x)
        if self.keep:
            self.keep(linear, output)
        return output


def adopt(layer: Any) -> None:
    """The layer stays as it was, unless its `blocks` are a `Pass`."""
    layer.forward = partial(_forward, layer, layer.forward)


def plainly(linear: Any, x: Tensor) -> Any:
    return linear(x)


def _forward(layer: Any, usual: Callable[..., Any], hidden: Tensor, **given: Any) -> Any:
    if not isinstance(plan := given.get("blocks"), Pass):
        return usual(hidden, **given)
    if plan.cache is not None and isinstance(plan.attend, Paths) and layer in plan.decoders:
        angles = given["position_embeddings"]
        return plan.decoders[layer](hidden, angles, plan.attend, plan.cache, plan.keep)
    attention, mlp, project, hidden = layer.self_attn, layer.mlp, plan.linear, hidden.squeeze(0)
    x, shape = _norm(layer.input_layernorm, hidden), (len(hidden), -1, attention.head_dim)
    query = project(attention.q_proj, x).view(shape)
    key = project(attention.k_proj, x).view(shape)
    value = project(attention.v_proj, x).view(shape)
    if "q_norm" in attention._modules:
        query, key = _norm(attention.q_norm, query), _norm(attention.k_norm, key)
    query = Rotate.run(query, *given["position_embeddings"])
    key = Rotate.run(key, *given["position_embeddings"])
    if plan.cache is not None:
        key, value = plan.cache.store(attention.layer_idx, key, value)
    mixed = plan.attend(query, key, value, attention.scaling)
    hidden = hidden + project(attention.o_proj, mixed.flatten(1))
    x = _norm(layer.post_attention_layernorm, hidden)
    gated = Gate.run(project(mlp.gate_proj, x), project(mlp.up_proj, x))
    return (hidden + project(mlp.down_proj, gated)).unsqueeze(0)


def _norm(norm: Any, x: Tensor) -> Tensor:
    return Norm.run(x, norm.weight, norm.variance_epsilon)
