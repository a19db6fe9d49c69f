"""On a GPU, a whole token tree's attention through FlexAttention, which skips empty blocks."""

import logging
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

log = logging.getLogger(__name__)
_SHORTEST = 256


class FlexBlocks:
    """For a tree numbered depth first, where a node is seen from itself to its last descendant.

    It is padded to a power of two, so that few shapes are compiled. Padding sees only itself.
    """

    def __init__(self, visible: NDArray[np.bool_], device: torch.device) -> None:
        self._size = size = max(1 << (len(visible) - 1).bit_length(), _SHORTEST)
        last = torch.arange(size)
        last[: len(visible)] = torch.from_numpy(len(visible) - 1 - visible[::-1].argmax(0))
        last = last.to(device)

        def sees(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
            return (key <= query) & (query <= last[key])

        self._blocks = create_block_mask(sees, None, None, size, size, device)
        self.mask = torch.zeros(1, 1, 1, 1, device=device)  # so that transformers makes none

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        length = query.shape[2]
        padding = 0, 0, 0, self._size - length
        padded = [functional.pad(each.to(value.dtype), padding) for each in (query, key, value)]
        kernel: Any = _compiled() if query.is_cuda else flex_attention
        with torch.autocast(query.device.type, enabled=False):
            mixed: Tensor = kernel(*padded, block_mask=self._blocks, scale=scale, enable_gqa=True)
        return mixed[:, :, :length].transpose(1, 2).contiguous()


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
            flex = FlexBlocks(np.tri(200, dtype=bool), device).attend(x, x, x, 1 / width)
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
