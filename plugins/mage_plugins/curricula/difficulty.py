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
from mage_pl.support import changed, prepare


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
        self._stage, self._shown, self._prepared = 0, 0, False
        self._stand_in: Population | None = None  # for the run's population, during one step
        self._recent: list[float] = []

    def check(self, env: Environment, population: Population | None) -> None:
        self._env, self._population = env, population
        self._built: list[tuple[Environment, Population | None]] = []
        for number, stage in enumerate(self.stages):
            key, staged = f"curriculum.stages[{number}]", population
            own = changed(env, stage.env, f"{key}.env") if stage.env else env
            if stage.population:
                if population is None:
                    raise ConfigError(f"{key}.population: there is no population to change")
                staged = changed(population, stage.population, f"{key}.population")
            try:
                if staged and stage.population:
                    staged.check(own)
                own.check(staged.members("train") if staged else [])
            except ConfigError as error:
                raise ConfigError(f"{key}: {error}") from error
            self._built.append((own, staged))

    def choose(self, draw: Draw, step: int) -> Task:
        self._prepare()
        self._shown = self._stage
        if self._stage >= len(self.stages):
            return draw()
        env, staged = self._built[self._stage]
        if staged and self._population and staged is not self._population and not self._stand_in:
            staged.load_state_dict(_copied(self._population.state_dict()))
            self._stand_in = staged
        return draw(env, staged.members("train") if staged else None)

    def update(self, groups: Sequence[Group]) -> None:
        wins = [meta.episodes[-1].success for group in groups for meta in group.members]
        self._recent = [*self._recent, fmean(wins)][-self.window :]
        if self._stand_in:
            self._stand_in.update(groups)

    def measure(self, arena: Arena) -> None:
        if self._stand_in and self._population:  # it learnt by the stage's fields, so it counts
            self._stand_in.measure(arena)
            self._population.load_state_dict(_copied(self._stand_in.state_dict()))
            self._stand_in = None
        while self._stage < len(self.stages) and self._is_over(
            self.stages[self._stage], arena.step
        ):
            self._stage, self._recent = self._stage + 1, []

    def metrics(self) -> dict[str, float]:
        return {"stage": self._shown}

    def state_dict(self) -> dict[str, Any]:
        return {"stage": self._stage, "recent": self._recent}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._stage, self._recent = state["stage"], list(state["recent"])

    def _prepare(self) -> None:
        """Read every stage's data at the first step, and not hours later."""
        for env, staged in () if self._prepared else self._built:
            prepare(env, staged.members("train") if staged else [], "train")
            if env is not self._env:
                env.close()
        self._prepared = True

    def _is_over(self, stage: Stage, step: int) -> bool:
        if stage.until_step is not None and step >= stage.until_step:
            return True
        measured = stage.until_success is not None and len(self._recent) == self.window
        return measured and fmean(self._recent) >= (stage.until_success or 0)


def _copied(state: Any) -> Any:
    """New dicts and lists around the same values: a league's weights are too large to copy."""
    if isinstance(state, dict):
        return {key: _copied(value) for key, value in state.items()}
    return [_copied(value) for value in state] if isinstance(state, list) else state
