"""The next token's logits for growing sequences, reusing what was computed before."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers import Cache

from mage_pl.core.messages import Tokens
from mage_pl.model.attention import Blocks
from mage_pl.model.cpu.decoding import Decoder
from mage_pl.model.cpu.layers import Pass, plainly
from mage_pl.model.cpu.tree_attention import Paths, Tiles
from mage_pl.model.policy import Policy
from mage_pl.model.tree import Path, TokenTree, visibility

Batches = Iterator[tuple[list[Tokens], Tensor]]


class PrefixCache:
    """Keys and values for each node of a token tree: every distinct prefix is computed once."""

    def __init__(self, policy: Policy, batch_tokens: int, decoders: Mapping[Any, Decoder]) -> None:
        self._policy, self._batch_tokens, self._decoders = policy, batch_tokens, decoders
        self._tree, self._pool = TokenTree(), _Pool()
        self._paths: dict[Tokens, Path] = {}  # of the previous call's sequences

    def __len__(self) -> int:
        return len(self._tree)

    def missing(self, ids: Tokens) -> int:
        """How many tokens of `ids` are not cached."""
        return len(ids) - len(self._tree.find(ids))

    def keep(self, sequences: Sequence[Tokens], limit: int) -> None:
        """Forget all but the first `limit` nodes that these begin with."""
        old, self._tree, self._paths = self._tree, TokenTree(), {}
        sources: list[int] = []
        for ids in sequences:
            shared = self._tree.find(ids)
            path = old.find(ids)[: len(shared) + limit - len(sources)]
            self._tree.add(ids[: len(path)], shared)
            sources += path[len(shared) :]
        self._pool.move_to_front(self._policy.tensor(sources).long())

    def logits(self, sequences: Sequence[Tokens]) -> Batches:
        """Batches of the sequences, each with its logits."""
        previous, self._paths = self._paths, {}
        batch: list[Tokens] = []
        first_new = len(self._tree)
        for ids in sorted(sequences):
            self._paths[ids] = self._tree.add(ids, previous.get(ids[:-1], ()))
            batch.append(ids)
            if max(len(self._tree) - first_new, len(batch)) >= self._batch_tokens:
                yield batch, self._compute(batch, first_new)
                batch, first_new = [], len(self._tree)
        if batch:
            yield batch, self._compute(batch, first_new)

    def _compute(self, batch: Sequence[Tokens], first_new: int) -> Tensor:
        policy, paths = self._policy, [self._paths[ids] for ids in batch]
        # A sequence that ends on a cached node computes that node again, for its logits.
        queries = sorted({*range(first_new, len(self._tree)), *(path[-1] for path in paths)})
        index = {node: i for i, node in enumerate(queries)}
        keep, written = [index[path[-1]] for path in paths], policy.tensor(queries)
        blocks: Blocks | Pass
        if tape := policy.tape:
            self._pool.point(written, len(self._tree))
            decodes = len(queries) == len(paths)
            ends = sorted(paths, key=lambda path: path[-1])
            attend = Paths(ends) if decodes else Tiles(*visibility(paths, queries))
            own = not policy.is_snapshot
            record = tape.recorder(self._tree, first_new, len(queries)) if own else None
            blocks = Pass(attend, plainly, self._pool, record, self._decoders)
        else:
            keys, visible = visibility(paths, queries)
            blocks = replace(policy.blocks(visible), gathered=True)
            self._pool.point(written, len(self._tree), policy.tensor(keys)[blocks.keys])
        return policy.tree_logits(self._tree, queries, blocks, keep, self._pool)


class _Pool(Cache):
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


class RowCache:
    """For models that cannot use a tree: rows of one length, with the model's own cache."""

    def __init__(self, policy: Policy, batch_tokens: int) -> None:
        self._policy, self._batch_tokens = policy, batch_tokens
        self._batches: list[tuple[list[Tokens], Any]] = []

    def __len__(self) -> int:
        return sum(len(rows) * len(rows[0]) for rows, _ in self._batches)

    def missing(self, ids: Tokens) -> int:
        return len(ids)

    def keep(self, sequences: Sequence[Tokens], limit: int) -> None:
        """A new prompt reads nothing from here."""
        self._batches = []

    def logits(self, sequences: Sequence[Tokens]) -> Batches:
        previous, self._batches = self._batches, []
        left = set(sequences)
        for parents, cache in previous:
            index = {ids: i for i, ids in enumerate(parents)}
            if rows := sorted(ids for ids in left if ids[:-1] in index):
                left -= set(rows)
                cache.reorder_cache(self._policy.tensor([index[ids[:-1]] for ids in rows]))
                yield rows, self._compute(rows, cache)
        by_length = defaultdict(list)
        for ids in sorted(left):
            by_length[len(ids)].append(ids)
        for length, rows in by_length.items():
            size = max(self._batch_tokens // length, 1)
            for start in range(0, len(rows), size):
                yield rows[start : start + size], self._compute(rows[start : start + size], None)

    def _compute(self, rows: list[Tokens], cache: Any) -> Tensor:
        whole = self._policy.tensor(rows)
        ids = whole if cache is None else whole[:, -1:]
        inputs = {} if cache is None else {"cache": cache}
        logits, cache = self._policy(ids, [ids.shape[1] - 1], use_cache=True, **inputs)
        if isinstance(cache, Cache):
            self._batches.append((rows, cache))
        return torch.squeeze(logits, 1)
