"""Attention over a token tree by the kernels of attention.cpp.

Queries are by position, head and width. Keys and values are by node, head and width, and are
read where they lie: nothing is gathered, and no weights are kept for the backward pass.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mage_pl.model.cpu.build import call
from mage_pl.model.tree import Path

_TILE = 16  # as in attention.cpp


class Paths:
    """For one query at the end of each path, as in decoding. It has no gradient."""

    def __init__(self, paths: Sequence[Path]) -> None:
        nodes = np.fromiter(chain.from_iterable(paths), np.int64)
        self.plan = torch.tensor([0, *map(len, paths)]).cumsum(0), torch.from_numpy(nodes)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        out = torch.empty_like(query)
        call("paths", out.dtype, out, query, key, value, *self.plan, *_sizes(query, key), scale)
        return out


class Tiles:
    """For any queries: each few meet the keys that one of them sees. It takes `visibility`."""

    def __init__(self, keys: NDArray[np.int64], visible: NDArray[np.bool_]) -> None:
        padded = np.pad(visible, ((0, -len(visible) % _TILE), (0, 0))).reshape(-1, _TILE, len(keys))
        seen = np.zeros((len(padded), len(keys)), np.int64)  # a bit for each query of the tile
        for query in range(_TILE):
            seen |= padded[:, query].astype(np.int64) << query
        tiles, columns = seen.nonzero()
        plan = np.searchsorted(tiles, np.arange(len(seen) + 1)), keys[columns], seen[tiles, columns]
        self._plan = [torch.tensor(part, dtype=torch.int64) for part in plan]

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Any:
        return _Tiled.apply(query, key, value, (*self._plan, *_sizes(query, key), scale))


class _Tiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, rest: Any) -> Tensor:
        out, ctx.rest = torch.empty_like(query), rest
        call("tiles", out.dtype, out, query, key, value, *rest)
        ctx.save_for_backward(query, key, value)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (query, key, value), threads = ctx.saved_tensors, torch.get_num_threads()
        out = torch.empty_like(query), torch.zeros(threads, 2, *key.shape, dtype=torch.float32)
        given = grad.contiguous(), query, key, value, *ctx.rest
        call("tiles_backward", query.dtype, *out, threads, key.numel(), *given)
        return out[0], *out[1].sum(0).to(key.dtype), None


def _sizes(query: Tensor, key: Tensor) -> tuple[int, int, int, int]:
    rows, heads, width = query.shape
    return rows, key.shape[1], heads // key.shape[1], width
