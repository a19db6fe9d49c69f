"""The next token's logits for growing sequences, reusing what was computed before."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import Cache

from mage_pl.core.messages import Tokens
from mage_pl.model.backend import Backend
from mage_pl.model.policy import Policy
from mage_pl.model.pool import Pool
from mage_pl.model.tree import Path, TokenTree

Batches = Iterator[tuple[list[Tokens], Tensor]]


class PrefixCache:
    """Keys and values for each node of a token tree: every distinct prefix is computed once."""

    def __init__(self, policy: Policy, batch_tokens: int, backend: Backend) -> None:
        self._policy, self._batch_tokens, self._backend = policy, batch_tokens, backend
        self._tree, self._pool = TokenTree(), Pool()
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
        keep = [index[path[-1]] for path in paths]
        plan = self._backend.sampling_pass(self._tree, paths, queries, first_new, self._pool)
        return policy.tree_logits(self._tree, queries, plan, keep, self._pool)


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
        logits, cache = self._policy(ids, [ids.shape[1] - 1], cache, use_cache=True)
        if isinstance(cache, Cache):
            self._batches.append((rows, cache))
        return torch.squeeze(logits, 1)
