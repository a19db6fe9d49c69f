"""Advantages, by comparison within a group."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from mage_pl import Group, Normalizer, require_range


@dataclass(kw_only=True)
class GiGPO(Normalizer):
    """Compares a turn's score with the group's, and its return with those at the same anchor."""

    score_weight: float = 1.0
    step_weight: float = 1.0
    anchors: Literal["pooled", "per_episode"] = "pooled"
    divide_by_std: bool = False

    def __post_init__(self) -> None:
        require_range(self, "score_weight", "step_weight")

    def advantages(self, group: Group) -> list[list[float]]:
        turns = [turn for member in group.members for turn in member.turns]
        scores = _centred([turn.score for turn in turns], self.divide_by_std)
        totals = [self.score_weight * score for score in scores]
        pools: dict[Hashable, list[int]] = defaultdict(list)
        for i, turn in enumerate(turns):
            episode = turn.episode if self.anchors == "per_episode" else None
            pools[turn.kind, turn.anchor, episode].append(i)
        for pool in pools.values():
            returns = _centred([turns[i].return_ for i in pool], self.divide_by_std)
            for i, value in zip(pool, returns, strict=True):
                totals[i] += self.step_weight * value
        ordered = iter(totals)
        return [[next(ordered) for _ in member.turns] for member in group.members]


@dataclass(kw_only=True)
class GRPO(Normalizer):
    """Compares a meta-episode's score with the group's mean."""

    divide_by_std: bool = True

    def advantages(self, group: Group) -> list[list[float]]:
        scores = [member.score for member in group.members]
        return _for_every_turn(group, _centred(scores, self.divide_by_std))


@dataclass(kw_only=True)
class RLOO(Normalizer):
    """Compares a meta-episode's score with the mean of the group's others."""

    def advantages(self, group: Group) -> list[list[float]]:
        scores = [member.score for member in group.members]
        scale = len(scores) / max(len(scores) - 1, 1)
        return _for_every_turn(group, [scale * value for value in _centred(scores, False)])


def _centred(values: Sequence[float], divide_by_std: bool) -> list[float]:
    if min(values) == max(values):  # exactly 0, which subtracting a rounded mean need not give
        return [0.0] * len(values)
    mean = fmean(values)
    centred = [value - mean for value in values]
    if not divide_by_std:
        return centred
    std = math.sqrt(math.fsum(value**2 for value in centred) / (len(values) - 1))
    return [value / (std + 1e-6) for value in centred]


def _for_every_turn(group: Group, values: Sequence[float]) -> list[list[float]]:
    return [[v] * len(member.turns) for member, v in zip(group.members, values, strict=True)]
