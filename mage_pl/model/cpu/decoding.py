"""A layer as one call to decoding.cpp. With few rows, Python would take as long as the work."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from mage_pl.model.cpu.build import call
from mage_pl.model.cpu.products import Product
from mage_pl.model.cpu.tree_attention import Paths
from mage_pl.model.pool import Pool

Keep = Callable[[Any, Tensor], None]  # is shown what a linear layer gave


def linears(layer: Any) -> list[Any]:
    """In the order of decoding.cpp."""
    own, mlp = layer.self_attn, layer.mlp
    attending = own.q_proj, own.k_proj, own.v_proj, own.o_proj
    return [*attending, mlp.gate_proj, mlp.up_proj, mlp.down_proj]


class Decoder:
    """One layer, whose linear layers are all in `products`."""

    def __init__(self, layer: Any, products: Mapping[Any, Product], dtype: torch.dtype) -> None:
        attention, self._linears = layer.self_attn, linears(layer)
        self._widths = [linear.out_features for linear in self._linears]
        query, key, _, width, inner, _, _ = self._widths
        norms = [layer.input_layernorm, layer.post_attention_layernorm]
        norms += [attention.q_norm, attention.k_norm] if hasattr(attention, "q_norm") else []
        # The table has only their addresses, so they are held here.
        self._weights = [products[linear].panels for linear in self._linears]
        self._weights += [norm.weight.to(dtype) for norm in norms]
        addresses = [weight.data_ptr() for weight in self._weights] + [0] * (4 - len(norms))
        heads = key // attention.head_dim
        self._table = torch.tensor([*addresses, width, inner, heads, query // key, key // heads])
        self._numbers = float(norms[0].variance_epsilon), float(attention.scaling)
        self._index, self._like = attention.layer_idx, torch.empty(0, heads, key // heads).to(dtype)

    def __call__(
        self, hidden: Tensor, angles: list[Tensor], paths: Paths, pool: Pool, keep: Keep | None
    ) -> Tensor:
        """Each row of `hidden` is the last node of a path, and its key and value are stored."""
        dtype, rows = self._like.dtype, hidden.shape[-2]
        hidden, *angles = (x.to(dtype).contiguous() for x in (hidden, *angles))
        out, projected = torch.empty_like(hidden), hidden.new_empty(rows * sum(self._widths))
        given = (
            *pool.places(self._index, self._like, self._like),
            hidden,
            *angles,
            *paths.plan,
            self._table,
        )
        call("decode", dtype, out, projected, *given, rows, *self._numbers)
        if keep:
            outputs = projected.split_with_sizes([rows * width for width in self._widths])
            for linear, output in zip(self._linears, outputs, strict=True):
                keep(linear, output.view(rows, -1))
        return out
