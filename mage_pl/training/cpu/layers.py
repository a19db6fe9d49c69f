"""The decoder layer of the Llama family in few operations, for passes over a token tree.

All its weights but the adapters must be frozen.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from mage_pl.training.cpu.operations import Gate, Norm, Rotate

Project = Callable[[Any, Tensor], Tensor]  # what a linear layer makes of an input
_FAMILY = {
    f"transformers.models.{name}.modeling_{name}" for name in ("llama", "mistral", "qwen2", "qwen3")
}
_MIN_WIDTH = 256  # a narrower model gains less than it costs to build the kernels


def suits(model: Any) -> bool:
    config = model.config
    ours = type(model).__module__ in _FAMILY and config.hidden_act == "silu"
    return ours and bool(config.hidden_size >= _MIN_WIDTH)


def adopt(layer: Any) -> None:
    """The layer stays as it was, but for a pass that is given `project`."""
    layer.forward = partial(_forward, layer, layer.forward)


def plainly(linear: Any, x: Tensor) -> Tensor:
    projected: Tensor = linear(x)
    return projected


def _forward(
    layer: Any, usual: Callable[..., Any], hidden: Tensor, project: Project | None = None, **given: Any
) -> Any:
    if project is None:
        return usual(hidden, **given)
    attention, mlp = layer.self_attn, layer.mlp
    x, shape = _norm(layer.input_layernorm, hidden), (*hidden.shape[:2], -1, attention.head_dim)
    query = project(attention.q_proj, x).view(shape)
    key = project(attention.k_proj, x).view(shape)
    value = project(attention.v_proj, x).view(shape).transpose(1, 2)
    if hasattr(attention, "q_norm"):
        query, key = _norm(attention.q_norm, query), _norm(attention.k_norm, key)
    query = Rotate.apply(query, *given["position_embeddings"]).transpose(1, 2)
    key = Rotate.apply(key, *given["position_embeddings"]).transpose(1, 2)
    if (cache := given.get("cache")) is not None:
        key, value = cache.update(key, value, attention.layer_idx)
    mixed = given["blocks"].attend(query, key, value, attention.scaling)
    hidden = hidden + project(attention.o_proj, mixed.flatten(2))
    x = _norm(layer.post_attention_layernorm, hidden)
    gated = Gate.apply(project(mlp.gate_proj, x), project(mlp.up_proj, x))
    return hidden + project(mlp.down_proj, gated)


def _norm(norm: Any, x: Tensor) -> Any:
    return Norm.apply(x, norm.weight, norm.variance_epsilon)
