"""Products with a matrix that is laid out for products.cpp. They have no gradient."""

import torch
from torch import Tensor
from torch.nn import functional

from mage_pl.training.cpu.build import call, has

_PANEL = 48  # outputs, as in products.cpp


def suits(matrix: Tensor) -> bool:
    return matrix.dtype == torch.bfloat16 and len(matrix) % 2 == 0 and has("product", matrix.dtype)


class Product:
    """`x @ matrix`. The matrix, or its transpose, must be contiguous."""

    def __init__(self, matrix: Tensor) -> None:
        pairs, outputs = self._sizes = len(matrix) // 2, matrix.shape[1]
        if matrix.is_contiguous():
            self._panels = torch.empty(-(-outputs // _PANEL), pairs, _PANEL, dtype=torch.int32)
            call("lay_out", matrix.dtype, self._panels, matrix, *self._sizes)
        else:
            padded = functional.pad(matrix.T.view(torch.int32), (0, 0, 0, -outputs % _PANEL))
            self._panels = padded.view(-1, _PANEL, pairs).mT.contiguous()

    def __call__(self, x: Tensor) -> Tensor:
        x, (pairs, outputs) = x.bfloat16().contiguous(), self._sizes
        out = x.new_empty(*x.shape[:-1], outputs)
        call("product", x.dtype, out, x, self._panels, x.numel() // (2 * pairs), pairs, outputs)
        return out


def times(x: Tensor, matrix: Tensor) -> Tensor:
    return Product(matrix)(x) if suits(matrix) else x @ matrix
