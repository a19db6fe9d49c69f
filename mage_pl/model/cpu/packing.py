"""Linear layers for sampling on a CPU: adapters merged in, and laid out as the kernels want."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn

from mage_pl.model.adapters import is_plain
from mage_pl.model.cpu import products

_MIN_WEIGHTS = 2**16  # a smaller layer gains nothing
_USUAL_ROWS = 64


def available(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    return dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


@torch.no_grad()
def forwards(layer: Any, dtype: torch.dtype, kernels: bool) -> Iterator[tuple[nn.Module, Any]]:
    """Each linear layer within `layer`, and what computes it from a copy of its present weights."""
    plain = layer.base_layer if isinstance(layer, lora.Linear) else layer
    if not is_plain(layer):  # the parts of another adapter may be read for their weights
        for child in () if isinstance(layer, lora.LoraLayer) else layer.children():
            yield from forwards(child, dtype, kernels)
    elif plain.weight.numel() >= _MIN_WEIGHTS:
        weight: Tensor = plain.weight
        for name in layer.active_adapters if plain is not layer else ():
            down, up = layer.lora_A[name].weight, layer.lora_B[name].weight
            weight = torch.addmm(weight.float(), up, down, alpha=layer.scaling[name])
        weight = weight.to(dtype)
        ours = kernels and plain.bias is None and products.suits(weight.T)
        yield layer, products.Product(weight.T) if ours else _linear(weight, plain.bias)


def _linear(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    dtype, multiply = weight.dtype, torch.ops.mkldnn._linear_pointwise.default
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)
    bias = None if bias is None else bias.to(dtype)
    return lambda x: multiply(x.to(dtype), packed, bias, "none", [], "")
