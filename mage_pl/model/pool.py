"""The keys and values of a token tree's nodes."""

from typing import Any

import torch
from torch import Tensor
from transformers import Cache


class Pool(Cache):
    """What attention layers see of the prefix cache: it stores by node, and gathers by node."""

    def __init__(self) -> None:
        super().__init__(layers=[])
        self._stored: dict[tuple[int, int], Tensor] = {}

    def point(self, write: Tensor, size: int, read: Tensor | None = None) -> None:
        self._write, self._read, self._size = write, read, size
        self._rows: dict[int, Tensor] = {}

    def store(self, keys: Tensor, values: Tensor, layer: int) -> tuple[Tensor, Tensor]:
        """Takes the new ones and gives all, by node, head and width."""
        return (
            self._grown((layer, 0), keys).index_copy_(0, self._write, keys),
            self._grown((layer, 1), values).index_copy_(0, self._write, values),
        )

    def places(self, layer: int, like: Tensor) -> tuple[Tensor, Tensor]:
        """As `store`, for a caller that writes the new ones itself."""
        return self._grown((layer, 0), like), self._grown((layer, 1), like)

    def move_to_front(self, nodes: Tensor) -> None:
        for stored in self._stored.values():
            stored[: len(nodes)] = stored[nodes]

    def update(
        self, keys: Tensor, values: Tensor, layer: int, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        keys, values = self.store(keys[0].transpose(0, 1), values[0].transpose(0, 1), layer)
        return self._gathered(keys), self._gathered(values)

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
        assert self._read is not None
        heads = stored.shape[1]
        if heads not in self._rows:
            heads_of = torch.arange(heads, device=stored.device)[:, None]
            self._rows[heads] = (self._read * heads + heads_of).flatten()
        gathered = stored.flatten(0, 1).index_select(0, self._rows[heads])
        return gathered.view(1, heads, -1, stored.shape[2])
