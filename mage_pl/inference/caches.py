"""The next token's logits for growing sequences, reusing what was computed before."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import accumulate

from torch import Tensor

from mage_pl.core.messages import Tokens
from mage_pl.model.backend import Backend
from mage_pl.model.policy import Policy
from mage_pl.model.pool import Pool
from mage_pl.model.rows import Rows
from mage_pl.model.tree import Path, TokenTree

Batches = Iterator[tuple[list[Tokens], Tensor]]


class PrefixCache:
    """Keys and values for each node of a token tree: every distinct prefix is computed once."""

    def __init__(self, policy: Policy, batch_tokens: int, backend: Backend) -> None:
        self._policy, self._batch_tokens, self._backend = policy, batch_tokens, backend
        self._tree, self._pool = TokenTree(), Pool(policy.dtype)
        self._paths: dict[Tokens, Path] = {}  # of the previous call's sequences

    def __len__(self) -> int:
        return len(self._tree)

    def missing(self, ids: Tokens) -> int:
        """How many tokens of `ids` are not cached."""
        return len(ids) - len(self._tree.find(ids))

    def sizes(self, sequences: Sequence[Tokens]) -> Iterator[int]:
        """The room that the first would take alone, the first two, and so on."""
        tree = TokenTree()
        for ids in sequences:
            tree.add(ids)
            yield len(tree)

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
    """For models that cannot use a tree: a row for each sequence, with the model's own cache."""

    def __init__(self, policy: Policy, batch_tokens: int) -> None:
        self._policy, self._batch_tokens = policy, batch_tokens
        self._batches: list[Rows] = []

    def __len__(self) -> int:
        return sum(len(ids) for rows in self._batches for ids in rows.sequences)

    def missing(self, ids: Tokens) -> int:
        return len(ids)

    def sizes(self, sequences: Sequence[Tokens]) -> Iterator[int]:
        return accumulate(map(len, sequences))

    def keep(self, sequences: Sequence[Tokens], limit: int) -> None:
        """A new prompt reads nothing from here."""
        self._batches = []

    def logits(self, sequences: Sequence[Tokens]) -> Batches:
        policy, left, going = self._policy, set(sequences), []
        children = defaultdict(list)
        for ids in sorted(left):
            if len(ids) != policy.switch + 1:
                children[ids[:-1]].append(ids)
        for rows in self._batches:
            if longer := [ids for parent in rows.sequences for ids in children.pop(parent, ())]:
                left -= set(longer)
                rows.follow(policy, longer)
                going.append(rows)
        self._batches = list(self._joined(going)) if policy.joins_rows else going
        for rows in self._batches:
            yield rows.sequences, rows.compute(policy)
        by_length = defaultdict(list)
        for ids in sorted(left):
            by_length[len(ids)].append(ids)
        for length, new in by_length.items():
            size = max(self._batch_tokens // length, 1)
            for start in range(0, len(new), size):
                started, logits = Rows.start(policy, new[start : start + size])
                self._batches += [started] if started else []
                yield new[start : start + size], logits

    def _joined(self, batches: list[Rows]) -> Iterator[Rows]:
        """Longest first, each takes in the next, while padding stays within half of it."""
        lengths = {id(rows): [*map(len, rows.sequences)] for rows in batches}
        queue = deque(sorted(batches, key=lambda rows: -max(lengths[id(rows)])))
        while queue:
            first, others = queue.popleft(), list[Rows]()
            held = lengths[id(first)]
            while queue:
                both = held + lengths[id(queue[0])]
                padding = len(both) * max(both) - sum(both)
                apart = min(both) <= self._policy.switch < max(both)
                if apart or padding > max(sum(both), self._batch_tokens):
                    break
                held, others = both, [*others, queue.popleft()]
            if others:
                first.join(others)
            yield first
