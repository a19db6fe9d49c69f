"""Attention over a token tree that skips what a query cannot see.

Neighbouring queries share most of their ancestors. So they are cut into blocks, and each block
meets only the keys that one of its queries sees.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface

from mage_pl.model.flex import FlexBlocks

NAME = "mage_tree"
_KEY_COST = 8  # gathering a key costs about as much as this many queries' use of it
_MAX_PLAIN_KEYS = 1024  # plain attention keeps every weight for the backward pass
_SDPA = AttentionInterface()["sdpa"]


@dataclass
class Blocks:
    """Equal blocks of queries, the last one padded.

    Attributes:
        keys: Each block's keys in turn, as columns of the visibility matrix.
        mask: By block, query and key. It is additive: eager attention reads a boolean one wrongly.
        gathered: A cache has already put the keys in that order.
        plain: Use two products, as the fused kernel divides its work only among the queries.
    """

    keys: Tensor
    mask: Tensor
    gathered: bool = False
    plain: bool = False
    _repeated: dict[int, Tensor] = field(default_factory=dict)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Takes heads before positions, and gives positions before heads, as transformers does."""
        (_, count, size, keys), (_, heads, length, width) = self.mask.shape, query.shape
        if not self.gathered:
            key, value = (each.squeeze(0).index_select(1, self.keys) for each in (key, value))
        key, value = (each.reshape(-1, count, keys, each.shape[-1]) for each in (key, value))
        if count * size > length:
            query = functional.pad(query, (0, 0, 0, count * size - length))
        # The queries of heads that share their keys go one after another.
        sharing = heads // len(key)
        query = query.reshape(len(key), sharing, count, size, width).transpose(1, 2).flatten(2, 3)
        if sharing not in self._repeated:
            self._repeated[sharing] = self.mask.repeat(1, 1, sharing, 1)
        mask = self._repeated[sharing]
        # On a CPU in bfloat16, the fused kernel takes two to three times as long.
        is_slow = query.is_cpu and mask.dtype == torch.bfloat16 and keys <= _MAX_PLAIN_KEYS
        if self.plain or is_slow:
            mixed = ((query * scale) @ key.mT).add_(mask).softmax(-1) @ value
        else:
            mixed = functional.scaled_dot_product_attention(query, key, value, mask, scale=scale)
        mixed = mixed.unflatten(2, (sharing, size)).permute(1, 3, 0, 2, 4)
        return mixed.reshape(1, count * size, heads, -1)[:, :length].contiguous()


def adopt(model: Any) -> bool:
    """Have a model attend by blocks, unless its attention is of a kind that only it knows."""
    if model.config._attn_implementation == "sdpa":
        model.set_attn_implementation(NAME)
    return bool(model.config._attn_implementation == NAME)


def plan(
    visible: NDArray[np.bool_], dtype: torch.dtype, device: Any, size: int | None = None
) -> Blocks:
    """`visible` says which keys each query sees. A block has `size` queries, or the best number."""
    if size is None:
        size, used = _cheapest(visible)
    else:
        used = np.logical_or.reduceat(visible, range(0, len(visible), size))
    # The keys that a block uses come first; any that follow are hidden from it.
    columns = np.argsort(~used, axis=1, kind="stable")[:, : used.sum(1).max()]
    hidden = np.zeros((len(used), size, columns.shape[1]), dtype=bool)
    for block, own in enumerate(columns):
        rows = visible[block * size : (block + 1) * size]
        hidden[block, : len(rows)] = ~rows[:, own]
    return Blocks(torch.as_tensor(columns.ravel(), device=device), _mask(hidden, dtype, device))


def in_place(visible: NDArray[np.bool_], dtype: torch.dtype, device: Any) -> Blocks:
    """One block, which meets every key of a cache."""
    keys = torch.arange(visible.shape[1], device=device)
    return Blocks(keys, _mask(~visible[None], dtype, device), gathered=True, plain=True)


def _mask(hidden: NDArray[np.bool_], dtype: torch.dtype, device: Any) -> Tensor:
    return torch.as_tensor(hidden, device=device).to(dtype).mul_(torch.finfo(dtype).min)[None]


def _cheapest(visible: NDArray[np.bool_]) -> tuple[int, NDArray[np.bool_]]:
    """The size of block that needs the least work, and the keys that each such block uses."""
    size, used, options = 1, visible, []
    while True:
        if size >= _KEY_COST // 2 or len(used) == 1:
            rows = min(size, len(visible))
            keys = np.count_nonzero(used, axis=1).max()
            options.append((len(used) * keys * (rows + _KEY_COST), rows, used))
        if len(used) == 1:
            return min(options, key=lambda option: option[0])[1:]
        paired = used[::2].copy()
        paired[: len(used) // 2] |= used[1::2]
        size, used = size * 2, paired


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    blocks: Blocks | FlexBlocks | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if blocks is None:
        return _SDPA(module, query, key, value, attention_mask, **options)[0], None
    # The probe at load meets this, and leaves such a model its own attention.
    biased = any(options.get(name) is not None for name in ("position_bias", "s_aux", "softcap"))
    if biased or attention_mask is None or attention_mask.shape != blocks.mask.shape:
        raise NotImplementedError("this model's attention is more than a mask")
    return blocks.attend(query, key, value, options.get("scaling") or query.shape[-1] ** -0.5), None


AttentionInterface.register(NAME, _attend)
AttentionMaskInterface.register(NAME, AttentionMaskInterface()["sdpa"])
