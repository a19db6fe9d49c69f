"""Keeps what the linear layers gave while sampling, so that the update need not compute it again.

That is nearly all of the update's forward pass. It holds only until the weights change.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn

from mage_pl.core.messages import Tokens
from mage_pl.model.cpu.decoding import Keep, linears
from mage_pl.model.cpu.layers import Project, plainly
from mage_pl.model.cpu.products import times
from mage_pl.model.tree import Path, TokenTree


class Tape:
    """Rows are the nodes of one sampler's tree: the first ones, as many as there is room for."""

    def __init__(self, layers: Sequence[nn.Module], dtype: torch.dtype) -> None:
        self._linears = [linear for layer in layers for linear in linears(layer)]
        self._dtype, self._room = dtype, 0
        self._outputs: dict[nn.Module, Tensor] = {}
        self._recording = False
        self._tree: TokenTree | None = None

    @contextmanager
    def recording(self, gigabytes: float) -> Iterator[None]:
        width = sum(linear.out_features for linear in self._linears)
        room = int(gigabytes * 1e9 / (width * self._dtype.itemsize))
        if room != self._room:  # memory is taken only as rows are written
            self._outputs = {
                linear: torch.empty(room, linear.out_features, dtype=self._dtype)
                for linear in self._linears
            }
        self._room, self._recording, self._tree = room, True, None
        try:
            yield
        finally:
            self._recording = False

    def erase(self) -> None:
        self._tree = None

    def recorder(self, tree: TokenTree, first: int, queries: int) -> Keep | None:
        """For a pass whose last queries are the nodes from `first` on."""
        if self._recording and self._tree is None and not first:
            self._tree = tree
        skipped, count = queries - (len(tree) - first), min(len(tree), self._room) - first
        if tree is not self._tree or count <= 0:
            return None

        def record(linear: Any, output: Tensor) -> None:
            self._outputs[linear][first : first + count] = output[skipped : skipped + count]

        return record

    def player(self, rows: Sequence[Tokens], paths: Sequence[Path], size: int) -> Project:
        """For a pass over all of another tree. What the tape lacks is computed."""
        if self._tree is None or not self._room:
            return plainly
        places = [self._room] * size
        for row, path in zip(rows, paths, strict=True):
            for node, place in zip(path, self._tree.find(row), strict=False):
                places[node] = place
        known = torch.tensor(places)
        lacking = (known >= self._room).nonzero()[:, 0]
        known[lacking] = 0

        def play(linear: Any, x: Tensor) -> Any:
            with torch.no_grad():
                output = self._outputs[linear].index_select(0, known)
                if len(lacking):
                    output[lacking] = linear(x.index_select(0, lacking))
            adapter: tuple[Any, ...] = None, None, 0.0
            if isinstance(linear, lora.Linear):
                (name,) = linear.active_adapters
                down, up = linear.lora_A[name].weight, linear.lora_B[name].weight
                adapter = down, up, linear.scaling[name]
            return _Known.apply(output, x, linear.weight, *adapter)

        return play


class _Known(torch.autograd.Function):
    """A frozen linear layer, with or without an adapter, whose output is already known."""

    @staticmethod
    def forward(ctx: Any, output: Tensor, x: Tensor, weight: Tensor, *adapter: Any) -> Tensor:
        down, up, ctx.scale = adapter
        ctx.save_for_backward(None if down is None else x, weight, down, up)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved: list[Any] = [t if t is None else t.to(grad.dtype) for t in ctx.saved_tensors]
        x, weight, down, up = saved
        of_x = times(grad, weight) if ctx.needs_input_grad[1] else None
        if down is None:
            return None, of_x, None, None, None, None
        of_middle = (grad @ up).mul_(ctx.scale)
        if of_x is not None:
            of_x.addmm_(of_middle, down)
        of_up = (x @ down.T).mul_(ctx.scale).T @ grad
        return None, of_x, None, of_middle.T @ x, of_up.T, None
