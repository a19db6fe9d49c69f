"""Connect the Dots (arXiv 2606.20002): one note that is carried through a pack of tasks."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean

from mage_pl import Episode, Group, Memo, Memory, MetaEpisode, Normalizer, Objective

_COLDEST, _WARMEST = 0.8, 100.0
_MAX_EXPONENT = 50.0


@dataclass
class OneNote(Memory):
    """The latest reflection alone, which is written with the one before in view."""

    reflects = True

    def recall(self, episodes: Sequence[Episode]) -> list[Memo]:
        note = episodes[-1].reflection if episodes else ""
        return [Memo("Note", note, episode=len(episodes) - 1)] if note else []


@dataclass
class RestOfPack(Objective):
    """A move returns the mean reward of its episode and the later ones; a note, of those after it.

    A note's penalty counts as one more reward in its mean.
    """

    def scores(self, episodes: Sequence[Episode]) -> list[float]:
        return [episode.reward for episode in episodes]

    def returns(self, meta: MetaEpisode, scores: Sequence[float]) -> list[float]:
        return [
            fmean(scores[turn.episode :])
            if turn.kind == "act"
            else fmean([-turn.penalty, *scores[turn.episode :]]) + turn.penalty  # credit takes it
            for turn in meta.turns
        ]


@dataclass(kw_only=True)
class ByPosition(Normalizer):
    """Compares a return with the group's mean for that kind of turn in that episode.

    Args:
        rebalance: If a step's tokens have more negative advantage than positive, even that out.
    """

    rebalance: bool = True

    def key(self, meta: MetaEpisode, group: int) -> Hashable:
        """The balance is that of a whole step."""
        return None

    def advantages(self, group: Group) -> list[list[float]]:
        returns: dict[Hashable, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
        places = [
            [(meta.task.seed, meta.task.seat, turn.kind, turn.episode) for turn in meta.turns]
            for meta in group.members
        ]
        for member, (meta, own) in enumerate(zip(group.members, places, strict=True)):
            for turn, place in zip(meta.turns, own, strict=True):
                returns[place][member].append(turn.return_)
        means = {place: fmean(map(fmean, found.values())) for place, found in returns.items()}
        rows = [
            [turn.return_ - means[place] for turn, place in zip(meta.turns, own, strict=True)]
            for meta, own in zip(group.members, places, strict=True)
        ]
        return _rebalanced(rows, group) if self.rebalance else rows


def _rebalanced(rows: list[list[float]], group: Group) -> list[list[float]]:
    """Each A becomes A * exp(A / T), with the T that brings the sum over tokens nearest to 0."""
    tokens: dict[float, int] = defaultdict(int)
    for row, meta in zip(rows, group.members, strict=True):
        for advantage, turn in zip(row, meta.turns, strict=True):
            tokens[advantage] += len(turn.reply.ids)

    def tilted(advantage: float, heat: float) -> float:
        return advantage * math.exp(min(advantage / heat, _MAX_EXPONENT))

    def total(heat: float) -> float:
        return math.fsum(count * tilted(advantage, heat) for advantage, count in tokens.items())

    if total(math.inf) >= -1e-9:
        return rows
    if total(_COLDEST) <= 0 or total(_WARMEST) >= 0:
        heat = _COLDEST if total(_COLDEST) <= 0 else _WARMEST
    else:
        from scipy.optimize import brentq  # slow to import, and listing plugins does without it

        heat = brentq(total, _COLDEST, _WARMEST)
    return [[tilted(advantage, heat) for advantage in row] for row in rows]
