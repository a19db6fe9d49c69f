"""Products with a matrix that is laid out for products.cpp. They have no gradient."""

import torch
from torch import Tensor
from torch.nn import functional

from mage_pl.model.cpu.build import call, has

_PANEL = 48  # outputs, as in products.cpp
_WORD = 4  # bytes


def suits(matrix: Tensor) -> bool:
    return len(matrix) * matrix.itemsize % _WORD == 0 and has("product", matrix.dtype)


class Product:
    """`x @ matrix`. The matrix, or its transpose, must be contiguous."""

    def __init__(self, matrix: Tensor) -> None:
        self._dtype, self._inputs = matrix.dtype, len(matrix)
        words, outputs = self._sizes = len(matrix) * matrix.itemsize // _WORD, matrix.shape[1]
        if matrix.is_contiguous():
            self.panels = torch.empty(-(-outputs // _PANEL), words, _PANEL, dtype=torch.int32)
            call("lay_out", matrix.dtype, self.panels, matrix, *self._sizes)
        else:
            rows = matrix.T.view(torch.int32)
            if outputs % _PANEL:  # `pad` copies, even to add nothing
                rows = functional.pad(rows, (0, 0, 0, -outputs % _PANEL))
            self.panels = rows.view(-1, _PANEL, words).mT.contiguous()

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self._dtype).contiguous()
        out = x.new_empty(*x.shape[:-1], self._sizes[1])
        call("product", x.dtype, out, x, self.panels, x.numel() // self._inputs, *self._sizes)
        return out


def times(x: Tensor, matrix: Tensor) -> Tensor:
    return Product(matrix)(x) if suits(matrix) else x @ matrix
