"""Stages of rising difficulty."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from mage_pl import (
    Arena,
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
from mage_pl.schema import changed


@dataclass(frozen=True, kw_only=True)
class Stage:
    """Fields to change. It ends at a step or a last-episode success rate, whichever is first."""

    env: dict[str, Any] = field(default_factory=dict)
    population: dict[str, Any] = field(default_factory=dict)
    until_step: int | None = None
    until_success: float | None = None

    def __post_init__(self) -> None:
        require_positive(self, "until_step")
        require_range(self, "until_success", high=1)


@dataclass(kw_only=True)
class Difficulty(Curriculum):
    """Stages, by step or by success, over any fields of the environment or the population.

    After the last stage ends, and in all panels, the fields are the config's own.
    """

    stages: list[Stage]
    window: int = 3  # steps over which success is averaged

    def __post_init__(self) -> None:
        require_positive(self, "window")
        if any(s.until_step is None and s.until_success is None for s in self.stages[:-1]):
            raise ConfigError("each stage but the last needs until_step or until_success")
        self._stage, self._synced = 0, -1
        self._recent: list[float] = []

    def check(self, env: Environment, population: Population | None) -> None:
        self._population = population
        self._built: list[tuple[Environment, Population | None]] = []
        for number, stage in enumerate(self.stages):
            key, staged = f"curriculum.stages[{number}]", population
            own = changed(env, stage.env, f"{key}.env") if stage.env else env
            if stage.population:
                if population is None:
                    raise ConfigError(f"{key}.population: there is no population to change")
                staged = changed(population, stage.population, f"{key}.population")
                staged.check(own)
            own.check(staged.members("train") if staged else [])
            self._built.append((own, staged))

    def choose(self, draw: Draw, step: int) -> Task:
        if self._stage >= len(self.stages):
            return draw()
        env, staged = self._built[self._stage]
        if staged and self._population and staged is not self._population and step != self._synced:
            staged.load_state_dict(self._population.state_dict())  # only the original learns
            self._synced = step
        return draw(env, staged.members("train") if staged else None)

    def update(self, groups: Sequence[Group]) -> None:
        wins = [meta.episodes[-1].success for group in groups for meta in group.members]
        self._recent = [*self._recent, fmean(wins)][-self.window :]

    def measure(self, arena: Arena) -> None:
        while self._stage < len(self.stages) and self._is_over(
            self.stages[self._stage], arena.step
        ):
            self._stage, self._recent = self._stage + 1, []

    def metrics(self) -> dict[str, float]:
        return {"stage": self._stage}

    def state_dict(self) -> dict[str, Any]:
        return {"stage": self._stage, "recent": self._recent}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._stage, self._recent = state["stage"], list(state["recent"])

    def _is_over(self, stage: Stage, step: int) -> bool:
        if stage.until_step is not None and step >= stage.until_step:
            return True
        measured = stage.until_success is not None and len(self._recent) == self.window
        return measured and fmean(self._recent) >= (stage.until_success or 0)
