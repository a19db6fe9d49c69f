"""Packs turns into micro-batches, and scores their sampled tokens under a policy."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mage_pl.core.choices import allowed_after
from mage_pl.core.messages import Tokens
from mage_pl.core.trajectory import Reply, Turn
from mage_pl.model.logits import constrained
from mage_pl.model.policy import Policy
from mage_pl.model.tree import Path, TokenTree

Decisions = Sequence[tuple[int, Tokens]]
_USUAL_BUDGET = 1024


@dataclass(frozen=True)
class Scored:
    """For each sampled token: what the policy gives it now, and what the rollout stored."""

    logprob: Tensor
    entropy: Tensor
    uniform_kl: Tensor  # 0 for a token that was not constrained
    sampled_logprob: Tensor
    advantage: Tensor
    is_action: Tensor
    reply: Tensor  # its number in the micro-batch
    length: Tensor  # the trained tokens of that reply
    index: Tensor  # in the reply
    informed: Tensor  # from `Reply.informed`, or NaN


@dataclass
class _Targets:
    """Tokens, and the distinct distributions that they were sampled from: their sites."""

    sites: dict[tuple[int, Tokens], int] = field(default_factory=dict)  # by node and allowed tokens
    rows: list[tuple[int, int]] = field(default_factory=list)  # the site, and the column in it
    stored: list[tuple[float, ...]] = field(default_factory=list)


class MicroBatch:
    """Turns that go through the model together. For a tree, rows are added in sorted order."""

    def __init__(self) -> None:
        self.tree = TokenTree()
        self.rows: list[Tokens] = []
        self._paths: list[Path] = []
        self.turns: list[Turn] = []
        self._free, self._constrained = _Targets(), _Targets()
        self._row_of: dict[int, int] = {}  # for each node whose logits are used

    def size(self, as_tree: bool, extra: Tokens = ()) -> int:
        """The tokens to compute, padding included, with the row `extra` added."""
        if as_tree:
            return len(self.tree) + len(extra) - len(self.tree.find(extra))
        rows = [*self.rows, extra] if extra else self.rows
        return len(rows) * max(map(len, rows), default=0)

    def add(self, row: Tokens, turns: Sequence[tuple[Turn, Decisions]]) -> None:
        path = self.tree.add(row)
        for turn, decisions in turns:
            reply = turn.reply
            of_turn = turn.advantage, turn.kind == "act", len(self.turns), len(_decisions(reply))
            self.turns.append(turn)
            for index, allowed in decisions:
                node, token = path[len(reply.prompt_ids) + index - 1], reply.ids[index]
                self._row_of.setdefault(node, len(self.rows))
                targets = self._constrained if allowed else self._free
                site = targets.sites.setdefault((node, allowed), len(targets.sites))
                targets.rows.append((site, allowed.index(token) if allowed else token))
                informed = reply.informed[index] if reply.informed else math.nan
                targets.stored.append((reply.logprobs[index], *of_turn, index, informed))
        self.rows.append(row)
        self._paths.append(path)

    def score(self, policy: Policy, temperature: float) -> Scored:
        """One forward pass, with logits only at the nodes from which a token was sampled."""
        kinds = [targets for targets in (self._free, self._constrained) if targets.sites]
        nodes = [node for targets in kinds for node, _ in targets.sites]
        backend = policy.backend
        if policy.uses_tree:
            plan = backend.whole_pass(self.tree, self.rows, self._paths)
            logits = policy.tree_logits(self.tree, range(len(self.tree)), plan, nodes)
        else:
            sites = [(self._row_of[node], self.tree.positions[node]) for node in nodes]
            logits = policy.row_logits(self.rows, sites)
        parts = logits.split([len(t.sites) for t in kinds]) if len(kinds) > 1 else [logits]
        free = backend.log_probs
        scored = [_score(*pair, temperature, free) for pair in zip(parts, kinds, strict=True)]
        return Scored(*(torch.cat(columns) for columns in zip(*scored, strict=True)))


def trained_tokens(turns: Sequence[Turn]) -> int:
    """The tokens that the loss is a mean over: those sampled with an alternative."""
    return sum(len(_decisions(turn.reply)) for turn in turns)


def pack(
    turns: Sequence[Turn], budget: int | None, *, as_tree: bool, switch: float = math.inf
) -> Iterator[MicroBatch]:
    """Micro-batches of at most `budget` tokens; a longer turn goes alone.

    Each computes again the prefix that it shares with the one before. So with no budget, a tree
    gets room for two of the longest row, which keeps that waste in proportion to the tree.
    Rows on either side of a policy's `switch` never meet, and a turn across it has one on each.
    """
    by_row = defaultdict(list)
    for turn in turns:
        prompt, decisions = turn.reply.prompt_ids, _decisions(turn.reply)
        cut = bisect_right(decisions, switch - len(prompt), key=itemgetter(0))
        for own in filter(None, (decisions[:cut], decisions[cut:])):
            by_row[prompt + turn.reply.ids[: own[-1][0]]].append((turn, own))
    budget = budget or max([_USUAL_BUDGET, *(2 * len(row) for row in by_row if as_tree)])
    batch = MicroBatch()
    # Neighbours in this order share the longest prefixes, or need the least padding.
    for row in sorted(by_row) if as_tree else sorted(by_row, key=lambda row: (len(row), row)):
        if batch.rows and (
            batch.size(as_tree, row) > budget or len(batch.rows[-1]) <= switch < len(row)
        ):
            yield batch
            batch = MicroBatch()
        batch.add(row, by_row[row])
    if batch.rows:
        yield batch


def _decisions(reply: Reply) -> Decisions:
    """The index of each token that had alternatives, with those if it was constrained."""
    if reply.choices:
        return _constrained_decisions(reply.ids, reply.choices)
    return [(index, ()) for index in range(len(reply.ids))]


@lru_cache(4096)
def _constrained_decisions(ids: Tokens, choices: tuple[Tokens, ...]) -> list[tuple[int, Tokens]]:
    steps = ((index, allowed_after(choices, ids[:index])) for index in range(len(ids)))
    return [(index, allowed) for index, allowed in steps if len(allowed) > 1]


def _score(logits: Tensor, targets: _Targets, temperature: float, free: Any) -> tuple[Tensor, ...]:
    device, allowed = logits.device, [tokens for _, tokens in targets.sites]
    rows = torch.from_numpy(np.array(targets.rows))  # several times as fast as `torch.tensor`
    order = rows[:, 0].argsort(stable=True)
    site, column = rows[order].to(device).T.contiguous()
    stored = torch.from_numpy(np.array(targets.stored, np.float32))[order].to(device).T
    if not allowed[0]:
        logprob, entropy = free.apply(logits, site, column, temperature)
        return logprob, entropy[site], torch.zeros_like(logprob), *stored
    logits, padding = constrained(logits, range(len(allowed)), allowed)
    logprobs, count = torch.log_softmax(logits / temperature, -1), (~padding).sum(-1)
    uniform_kl = -logprobs.masked_fill(padding, 0).sum(-1) / count - count.log()
    entropy = -(logprobs.exp() * logprobs.masked_fill(logprobs.isneginf(), 0)).sum(-1)
    return logprobs[site, column], entropy[site], uniform_kl[site], *stored
