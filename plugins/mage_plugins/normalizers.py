"""Advantages, by comparison within a group."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from mage_pl import ConfigError, Group, MetaEpisode, Normalizer, require_range

_STEP_JOINED = re.compile(r"(?<=snapshot|response)_\d+")


@dataclass(kw_only=True)
class Grouped(Normalizer):
    """Compares meta-episodes that agree in all of `group_by`; with none, a whole step's."""

    group_by: tuple[Literal["task", "opponent", "seat", "environment"], ...] = ("task",)

    def key(self, meta: MetaEpisode, group: int) -> Hashable:
        task = meta.task
        known = {"task": group, "opponent": task.opponent_name, "seat": task.seat}
        return tuple(known.get(name, task.part) for name in self.group_by)


@dataclass(kw_only=True)
class GiGPO(Grouped):
    """Compares a turn's score with the group's, and its return with those at the same anchor."""

    score_weight: float = 1.0
    step_weight: float = 1.0
    anchors: Literal["pooled", "per_episode"] = "pooled"
    divide_by_std: bool = False

    def __post_init__(self) -> None:
        require_range(self, "score_weight", "step_weight")

    def advantages(self, group: Group) -> list[list[float]]:
        turns = [turn for member in group.members for turn in member.turns]
        scores = centred([turn.score for turn in turns], self.divide_by_std)
        totals = [self.score_weight * score for score in scores]
        pools: dict[Hashable, list[int]] = defaultdict(list)
        for i, turn in enumerate(turns):
            episode = turn.episode if self.anchors == "per_episode" else None
            pools[turn.kind, turn.anchor, episode].append(i)
        for pool in pools.values():
            returns = centred([turns[i].return_ for i in pool], self.divide_by_std)
            for i, value in zip(pool, returns, strict=True):
                totals[i] += self.step_weight * value
        ordered = iter(totals)
        return [[next(ordered) for _ in member.turns] for member in group.members]


@dataclass(kw_only=True)
class GRPO(Grouped):
    """Compares a meta-episode's score with the group's mean."""

    divide_by_std: bool = True

    def advantages(self, group: Group) -> list[list[float]]:
        scores = [member.score for member in group.members]
        return _for_every_turn(group, centred(scores, self.divide_by_std))


@dataclass(kw_only=True)
class RLOO(Grouped):
    """Compares a meta-episode's score with the mean of the group's others."""

    def advantages(self, group: Group) -> list[list[float]]:
        return _for_every_turn(group, _leads([member.score for member in group.members]))


@dataclass(kw_only=True)
class MRSearch(Grouped):
    """Compares each episode's reward with the other members', and credits it to earlier ones too.

    It reads rewards less penalties, and so the objective has no part in it.
    """

    gamma: float = 1.0  # for each episode that an advantage is carried back

    def __post_init__(self) -> None:
        require_range(self, "gamma", high=1)

    def advantages(self, group: Group) -> list[list[float]]:
        paid: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for member, meta in enumerate(group.members):
            for turn in meta.turns:
                paid[turn.episode][member] += turn.reward - turn.penalty
        carried, by_episode = [0.0] * len(group.members), {}
        for episode in range(max(paid, default=0), -1, -1):
            leads = dict(zip(paid[episode], _leads(list(paid[episode].values())), strict=True))
            carried = [leads.get(n, 0.0) + self.gamma * later for n, later in enumerate(carried)]
            by_episode[episode] = carried
        return [[by_episode[t.episode][n] for t in m.turns] for n, m in enumerate(group.members)]


@dataclass(kw_only=True)
class Local(GiGPO):
    """Compares a turn's return with those at the same anchor in the same episode."""

    score_weight: float = 0.0
    anchors: Literal["pooled", "per_episode"] = "per_episode"


@dataclass(kw_only=True)
class Running(Grouped):
    """Compares a meta-episode's score with a running mean and variance for each opponent."""

    group_by: tuple[Literal["task", "opponent", "seat", "environment"], ...] = (
        "environment",
        "opponent",
    )
    decay: float = 0.9  # of what earlier steps count for

    def __post_init__(self) -> None:
        require_range(self, "decay", high=1)
        if "task" in self.group_by:
            raise ConfigError("group_by cannot hold `task`, which no two steps share")
        self._moments: dict[str, list[float]] = {}  # weight, mean, and variance

    def advantages(self, group: Group) -> list[list[float]]:
        """The present scores count too, so that a first surprise is not divided by 0."""
        name, scores = _name(self, group), [member.score for member in group.members]
        weight, mean, variance = self._moments.get(name, (0.0, scores[0], 0.0))
        weight *= self.decay
        total = weight + len(scores)
        moved = mean + math.fsum(score - mean for score in scores) / total
        squares = math.fsum((score - moved) ** 2 for score in scores)
        variance = (weight * (variance + (mean - moved) ** 2) + squares) / total
        self._moments[name] = [total, moved, variance]
        return _for_every_turn(group, [(s - moved) / (math.sqrt(variance) + 1e-6) for s in scores])

    def metrics(self) -> dict[str, float]:
        """A population's newcomers would each add tags for good: the newest stands for its kind."""
        return {
            f"{figure}/{_STEP_JOINED.sub('', name)}": value
            for name, (_, mean, variance) in self._moments.items()
            for figure, value in (("mean", mean), ("std", math.sqrt(variance)))
        }

    def state_dict(self) -> dict[str, Any]:
        return {"moments": self._moments}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._moments = dict(state["moments"])


@dataclass(kw_only=True)
class Spiral(Grouped):
    """Compares a meta-episode's score with a running mean for each game and seat.

    A step's games are played at once: all meet the mean as it stood, and move it together.
    """

    group_by: tuple[Literal["task", "opponent", "seat", "environment"], ...] = (
        "environment",
        "seat",
    )
    decay: float = 0.95  # of the mean, for each game

    def __post_init__(self) -> None:
        require_range(self, "decay", high=1)
        if "task" in self.group_by:
            raise ConfigError("group_by cannot hold `task`, which no two steps share")
        self._baselines: dict[str, float] = {}

    def advantages(self, group: Group) -> list[list[float]]:
        name, scores = _name(self, group), [member.score for member in group.members]
        before, kept = self._baselines.get(name, 0.0), self.decay ** len(scores)
        self._baselines[name] = kept * before + (1 - kept) * fmean(scores)
        return _for_every_turn(group, [score - before for score in scores])

    def metrics(self) -> dict[str, float]:
        return {f"baseline/{_STEP_JOINED.sub('', n)}": b for n, b in self._baselines.items()}

    def state_dict(self) -> dict[str, Any]:
        return {"baselines": self._baselines}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._baselines = dict(state["baselines"])


def centred(values: Sequence[float], divide_by_std: bool) -> list[float]:
    if min(values) == max(values):  # exactly 0, which subtracting a rounded mean need not give
        return [0.0] * len(values)
    mean = fmean(values)
    deviations = [value - mean for value in values]
    if not divide_by_std:
        return deviations
    std = math.sqrt(math.fsum(value**2 for value in deviations) / (len(values) - 1))
    return [value / (std + 1e-6) for value in deviations]


def _name(normalizer: Grouped, group: Group) -> str:
    """Of what the group's members share."""
    key: Any = normalizer.key(group.members[0], 0)
    return "/".join(filter(None, map(str, key))) or "all"


def _leads(values: Sequence[float]) -> list[float]:
    """Each value less the mean of the others; 0 for one alone."""
    scale = len(values) / max(len(values) - 1, 1)
    return [scale * value for value in centred(values, False)] if values else []


def _for_every_turn(group: Group, values: Sequence[float]) -> list[list[float]]:
    return [[v] * len(member.turns) for member, v in zip(group.members, values, strict=True)]
