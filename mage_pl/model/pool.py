"""The keys and values of a token tree's nodes."""

from typing import Any

import torch
from torch import Tensor
from transformers import Cache


class Pool(Cache):
    """What attention layers see of the prefix cache: it stores by node, and gathers by node."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__(layers=[])
        self._dtype = dtype  # float32 weights give float32 keys, which attention would cast anyway
        self._stored: dict[tuple[int, int], Tensor] = {}

    def point(self, write: Tensor, size: int, read: Tensor | None = None) -> None:
        """With no nodes to `read`, a layer is shown all of them, and nothing is copied."""
        self._write, self._read, self._size = write, read, size
        self._rows: dict[int, Tensor] = {}

    def places(self, layer: int, *like: Tensor) -> list[Tensor]:
        """A layer's keys and values, by node, head and width, with room for the new ones."""
        return [self._grown((layer, kind), one) for kind, one in enumerate(like)]

    def store(self, layer: int, *new: Tensor) -> list[Tensor]:
        """Takes the new keys and values, and gives all."""
        pairs = zip(self.places(layer, *new), new, strict=True)
        return [stored.index_copy_(0, self._write, one) for stored, one in pairs]

    def move_to_front(self, nodes: Tensor) -> None:
        for stored in self._stored.values():
            stored[: len(nodes)] = stored[nodes]

    def update(self, keys: Tensor, values: Tensor, layer: int, *args: Any, **kwargs: Any) -> Any:
        new = (each[0].transpose(0, 1).to(self._dtype) for each in (keys, values))
        return tuple(map(self._gathered, self.store(layer, *new)))

    def _grown(self, name: tuple[int, int], like: Tensor) -> Tensor:
        stored = self._stored.get(name)
        if stored is None or len(stored) < self._size:
            grown = like.new_empty(self._size * 3 // 2, *like.shape[1:])
            if stored is not None:
                grown[: len(stored)] = stored
            stored = self._stored[name] = grown
        return stored

    def _gathered(self, stored: Tensor) -> Tensor:
        """Whole rows are gathered fastest, so each head of each node is one."""
        if self._read is None:
            return stored[: self._size].transpose(0, 1)[None]
        heads = stored.shape[1]
        if heads not in self._rows:
            heads_of = torch.arange(heads, device=stored.device)[:, None]
            self._rows[heads] = (self._read * heads + heads_of).flatten()
        gathered = stored.flatten(0, 1).index_select(0, self._rows[heads])
        return gathered.view(1, heads, -1, stored.shape[2])
