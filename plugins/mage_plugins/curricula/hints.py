"""Curricula that show the start of a solution. Validation and tests never get a hint."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import fmean
from typing import Any

from mage_pl import (
    Arena,
    Chance,
    ConfigError,
    Curriculum,
    Draw,
    Environment,
    Group,
    Population,
    Task,
    require_positive,
    require_range,
)

log = logging.getLogger(__name__)
_MEASURED_AT_ONCE = 4096  # meta-episodes


def success_rate(group: Group) -> float:
    return fmean(episode.success for meta in group.members for episode in meta.episodes)


class _Hinting(Curriculum):
    def check(self, env: Environment, population: Population | None) -> None:
        if not env.gives_hints:
            raise ConfigError(f"this curriculum needs hints, and {type(env).__name__} gives none")


@dataclass(kw_only=True)
class QuestA(_Hinting):
    """Trains on tasks that the base model nearly always fails, with hints that shrink by stage."""

    hints: list[tuple[int, float]] = field(default_factory=lambda: [(0, 0.5), (100, 0.25)])
    samples: int = 8  # tries of the base model on each task; 0 keeps every task unmeasured
    max_success: float = 0.125  # a task that it solves more often is left out
    keep: tuple[float, float] = (0.05, 0.95)  # a group's success must lie within these
    max_redraws: int = 4

    def __post_init__(self) -> None:
        require_range(self, "samples", "max_redraws")
        require_range(self, "max_success", high=1)
        steps = [step for step, _ in self.hints]
        if steps[:1] != [0] or any(a >= b for a, b in pairwise(steps)):
            raise ConfigError("hints needs [step, share] stages with steps that rise from 0")
        if not all(0 <= share < 1 for _, share in self.hints):
            raise ConfigError(f"a hint's share must be at least 0 and below 1, got {self.hints}")
        if not 0 <= self.keep[0] <= self.keep[1] <= 1:
            raise ConfigError(f"keep must be [low, high] within 0 and 1, got {list(self.keep)}")
        self._hard: list[int] = []
        self._shown = 0.0

    def measure(self, arena: Arena) -> None:
        if self._hard or not self.samples:
            return
        size = arena.env.size("train")
        if size is None:
            raise ConfigError("questa measures a fixed list of tasks; without one, set samples: 0")
        # Seeded by their numbers alone, so that every run's seed shares the measurement.
        (model,) = arena.tasks(1)
        tasks = [replace(model, seed=index, index=index) for index in range(size)]
        key = f"questa {self.samples} {arena.env!r} {_digest(tasks)}"
        rates = arena.cached(key, lambda: self._rates(arena, tasks))
        self._hard = [i for i, r in enumerate(rates) if r is not None and r <= self.max_success]
        if not self._hard:
            raise ConfigError(
                f"questa keeps none of the {size} tasks: the model solves each more often than "
                f"max_success ({self.max_success})"
            )

    def choose(self, draw: Draw, step: int) -> Task:
        task = draw()
        self._shown = next(share for start, share in reversed(self.hints) if step >= start)
        index = self._hard[task.seed % len(self._hard)] if self._hard else task.index
        return replace(task, index=index, hint=self._shown)

    def keeps(self, group: Group) -> bool:
        return bool(group.members) and self.keep[0] <= success_rate(group) <= self.keep[1]

    def metrics(self) -> dict[str, float]:
        return {"hint": self._shown} | ({"tasks_kept": len(self._hard)} if self._hard else {})

    def state_dict(self) -> dict[str, Any]:
        return {"hard": self._hard}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._hard = list(state["hard"])

    def _rates(self, arena: Arena, tasks: Sequence[Task]) -> list[float | None]:
        log.warning("Measuring the base model on %d tasks, once; this is cached.", len(tasks))
        chunk = max(_MEASURED_AT_ONCE // self.samples, 1)
        return [
            success_rate(group) if group.members else None
            for first in range(0, len(tasks), chunk)
            for group in arena.play(tasks[first : first + chunk], self.samples, episodes=1)
        ]


def _digest(tasks: Sequence[Task]) -> str:
    """Of what the tasks first show, so that an edited file is measured again."""
    digest = hashlib.sha256()
    for task in tasks:
        with closing(task.env.play(task, Chance(0), Chance(1))) as game:
            digest.update(repr((task.env.rules(task), next(game, None))).encode())
    return digest.hexdigest()


@dataclass(kw_only=True)
class AdaptiveHints(_Hinting):
    """Each task's hint grows and shrinks to keep its success rate near a target, and ends at 0."""

    target: float = 0.5
    start: float = 0.5  # the first share; a task met later starts from the mean of the others
    most: float = 0.9
    rate: float = 0.25  # a share moves by this times the gap between target and success
    fade: tuple[int, int] = (75, 125)  # between these steps, the largest share falls to 0

    def __post_init__(self) -> None:
        require_range(self, "target", "most", high=1)
        require_range(self, "start", high=self.most)
        require_positive(self, "rate")
        if not 0 <= self.fade[0] < self.fade[1]:
            raise ConfigError(f"fade must be two rising steps, got {list(self.fade)}")
        self._shares: dict[str, float] = {}
        self._usual, self._shown = self.start, 0.0

    def choose(self, draw: Draw, step: int) -> Task:
        task, (first, last) = draw(), self.fade
        bound = self.most * min(max((last - step) / (last - first), 0), 1)
        return replace(task, hint=min(self._shares.get(str(task.index), self._usual), bound))

    def update(self, groups: Sequence[Group]) -> None:
        moved = {}
        for group in (group for group in groups if group.members):
            share = group.task.hint + self.rate * (self.target - success_rate(group))
            moved[str(group.task.index)] = min(max(share, 0.0), self.most)
        self._shares |= moved
        self._usual = fmean(moved.values()) if moved else self._usual
        self._shown = fmean(group.task.hint for group in groups)

    def metrics(self) -> dict[str, float]:
        return {"hint": self._shown, "tasks_seen": len(self._shares)}

    def state_dict(self) -> dict[str, Any]:
        return {"shares": self._shares, "usual": self._usual}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._shares, self._usual = dict(state["shares"]), state["usual"]
