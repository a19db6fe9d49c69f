"""Linear layers for sampling on a CPU: adapters merged in, and laid out as the kernels want."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn

from mage_pl.model.cpu import products
from mage_pl.model.cpu.decoding import Decoder, linears
from mage_pl.model.policy import Policy
from mage_pl.model.shards import layers

_MIN_WEIGHTS = 2**16  # a smaller layer gains nothing
_USUAL_ROWS = 64


class Packed:
    """A copy of the present weights. A snapshot shares its layers, so it is used pass by pass."""

    def __init__(self, policy: Policy, wanted: bool) -> None:
        self._forwards: dict[nn.Module, Callable[[Tensor], Tensor]] = {}
        self._has_kernels = policy.tape is not None
        if wanted and not policy.is_snapshot and _can_pack(policy):
            self._add(policy.base, policy.dtype)
        ours = {key: one for key, one in self._forwards.items() if type(one) is products.Product}
        self.decoders = {
            layer: Decoder(layer, ours, policy.dtype)
            for layer in (layers(policy.base) if ours else ())
            if all(linear in ours for linear in linears(layer))
        }

    @contextmanager
    def in_use(self) -> Iterator[None]:
        for layer, forward in self._forwards.items():
            vars(layer)["forward"] = forward
        try:
            yield
        finally:
            for layer in self._forwards:
                del vars(layer)["forward"]

    @torch.no_grad()
    def _add(self, layer: Any, dtype: torch.dtype) -> None:
        plain = layer.base_layer if isinstance(layer, lora.Linear) else layer
        if type(plain) is not nn.Linear:
            for child in layer.children():
                self._add(child, dtype)
        elif plain.weight.numel() >= _MIN_WEIGHTS:
            weight: Tensor = plain.weight
            for name in layer.active_adapters if plain is not layer else ():
                down, up = layer.lora_A[name].weight, layer.lora_B[name].weight
                weight = torch.addmm(weight.float(), up, down, alpha=layer.scaling[name])
            weight = weight.to(dtype)
            ours = self._has_kernels and plain.bias is None and products.suits(weight.T)
            self._forwards[layer] = (
                products.Product(weight.T) if ours else _linear(weight, plain.bias)
            )


def _linear(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    dtype, multiply = weight.dtype, torch.ops.mkldnn._linear_pointwise.default
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)
    bias = None if bias is None else bias.to(dtype)
    return lambda x: multiply(x.to(dtype), packed, bias, "none", [], "")


def _can_pack(policy: Policy) -> bool:
    if policy.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    return policy.dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
