"""On a GPU, a whole token tree's attention through FlexAttention, which skips empty blocks."""

import logging
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.flex_attention import BlockMask, flex_attention

from mage_pl.model.tree import Path

log = logging.getLogger(__name__)
_SHORTEST, _BLOCK = 256, 128


class FlexBlocks:
    """For a tree numbered depth first, where a node is seen from itself to its last descendant.

    It is padded to a power of two, so that few shapes are compiled. Padding sees only itself.
    """

    def __init__(self, paths: Sequence[Path], device: torch.device) -> None:
        self._size = size = max(1 << max(path[-1] for path in paths).bit_length(), _SHORTEST)
        ends = np.arange(size)
        for path in sorted(paths, key=lambda path: path[-1]):
            ends[path] = path[-1]
        last = torch.from_numpy(ends).to(device)

        def sees(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
            return (key <= query) & (query <= last[key])

        # Which blocks of keys each block of queries sees, in part or whole. No full mask is made.
        keys, starts = last.view(-1, _BLOCK), torch.arange(0, size, _BLOCK, device=device)
        some = (starts <= starts[:, None]) & (starts[:, None] <= keys.amax(1))
        every = (starts < starts[:, None]) & (starts[:, None] + _BLOCK - 1 <= keys.amin(1))
        lists = *_listed(some & ~every), *_listed(every)
        self._blocks = BlockMask.from_kv_blocks(*lists, BLOCK_SIZE=_BLOCK, mask_mod=sees)
        self.mask = torch.zeros(1, 1, 1, 1, device=device)  # so that transformers makes none

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        length = query.shape[2]
        padding = 0, 0, 0, self._size - length
        padded = [functional.pad(each.to(value.dtype), padding) for each in (query, key, value)]
        kernel: Any = _compiled() if query.is_cuda else flex_attention
        with torch.autocast(query.device.type, enabled=False):
            mixed: Tensor = kernel(*padded, block_mask=self._blocks, scale=scale, enable_gqa=True)
        return mixed[:, :, :length].transpose(1, 2).contiguous()


def _listed(chosen: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, how many columns are chosen, and the columns with those first."""
    chosen = chosen[None, None].int()
    return chosen.sum(-1).int(), chosen.argsort(dim=-1, descending=True, stable=True).int()


@cache
def _compiled() -> Any:
    return torch._dynamo.config.patch(recompile_limit=64)(
        torch.compile(flex_attention, dynamic=False)
    )


@cache
def works(device: torch.device, dtype: torch.dtype, width: int) -> bool:
    """Whether the kernel compiles for heads of this width, and agrees with plain attention."""
    draws = torch.Generator().manual_seed(0)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            x = torch.randn(1, 2, 200, width, generator=draws).to(device, dtype).requires_grad_()
            flex = FlexBlocks([[*range(200)]], device).attend(x, x, x, 1 / width)
            plain = functional.scaled_dot_product_attention(
                x, x, x, is_causal=True, scale=1 / width
            )
            ours, theirs = (
                (out, torch.autograd.grad(out.sum(), x)[0]) for out in (flex.transpose(1, 2), plain)
            )
            torch.testing.assert_close(ours, theirs, atol=0.1, rtol=0.1)
    except Exception as error:  # such as a machine with no compiler
        log.warning("FlexAttention is not used: %s", str(error).strip().partition("\n")[0])
        return False
    return True
