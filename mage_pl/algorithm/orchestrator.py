"""One step of the method. `mage fit` and `mage check` both run it."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from mage_pl.algorithm import credit
from mage_pl.algorithm.arena import StepArena
from mage_pl.algorithm.schedule import InTurn
from mage_pl.algorithm.task_source import TaskSource
from mage_pl.config import registry
from mage_pl.core.errors import ConfigError, answering_for
from mage_pl.core.loss import Counterpart
from mage_pl.core.plugins import Arena, Normalizer, Objective, Stateful
from mage_pl.core.trajectory import Group
from mage_pl.rollout.runner import Runner
from mage_pl.rollout.scheduler import Batch

log = logging.getLogger(__name__)


class Learner:
    """Changes the weights. As it stands it is idle."""

    def watching(self) -> AbstractContextManager[None]:
        """Held while a step's groups are played."""
        return nullcontext()

    def learn(self, groups: Sequence[Group], step: int) -> dict[str, float]:
        """Train on groups that have their advantages, and give figures to plot."""
        return {}


@dataclass(frozen=True)
class Experience:
    """All groups that were played, and those that are trained: in self-play, from both seats."""

    played: list[Group]
    kept: list[Group]


@dataclass(frozen=True)
class StepResult:
    """`figures` holds the learner's and the plugins' by tag, and `seconds` the time by phase."""

    experience: Experience
    figures: dict[str, float]
    seconds: dict[str, float]


class Orchestrator:
    """Owns the order of a step, and the state of the plugins that learn along the way."""

    def __init__(
        self,
        tasks: TaskSource,
        runner: Runner,
        objective: Objective,
        normalizer: Normalizer,
        schedule: InTurn = InTurn(),
        counterpart: Counterpart | None = None,
    ) -> None:
        self._counterpart = counterpart
        self.tasks, self.runner, self._schedule = tasks, runner, schedule
        self._objective, self._normalizer = objective, normalizer
        self.plugins: dict[str, Stateful] = {
            **({"population": tasks.data.population} if tasks.data.population else {}),
            "curriculum": tasks.data.curriculum,
            "normalizer": normalizer,
        }

    def step(self, step: int, learner: Learner) -> StepResult:
        seconds: dict[str, float] = {}
        with _timed(seconds, "rollout"), learner.watching():
            experience = self.runner.ranks.replayed(partial(self.collect, step))
        with _timed(seconds, "credit"), self._answering_for("the objective or the normalizer"):
            for group in credit.regroup(experience.kept, self._normalizer):
                credit.assign(group, self._objective, self._normalizer)
        with _timed(seconds, "update"):
            learned = self._schedule.updating(partial(learner.learn, experience.kept, step))
        figures = {f"update/{name}": value for name, value in learned.items()}
        with _timed(seconds, "plugins"):
            for kind, plugin in self.plugins.items():
                with self._answering_for(f"the {kind}'s `update`"):
                    plugin.update(experience.played)
            self.measure(step + 1)
        for kind, plugin in self.plugins.items():
            with self._answering_for(f"the {kind}'s `metrics`"):
                figures |= {f"{kind}/{name}": float(v) for name, v in plugin.metrics().items()}
        return StepResult(experience, figures, seconds)

    def collect(self, step: int) -> Experience:
        """Play a step's groups, and others in place of those that the curriculum refuses."""
        data, runner, wanted = self.tasks.data, self.runner, self.tasks.data.groups
        kept: list[Group] = []
        with self._schedule.playing(runner, step, self._draw) as (played, play):
            for redraw in range(data.curriculum.max_redraws + 1):
                if redraw:  # as many as should fill the batch, at the rate so far
                    count = -((len(kept) - wanted) * len(played) // max(len(kept), 1))
                    batch = self._draw(step, redraw, min(count, wanted))
                    played += batch.groups(play(batch.matches))
                with self._answering_for("the curriculum's `keeps`"):
                    kept = list(filter(data.curriculum.keeps, played))
                if len(kept) >= wanted:
                    return Experience(played, _with_mirrored(kept[:wanted]))
        if runner.policy and runner.ranks.rank == 0:
            log.warning(
                "Step %d goes on with %d of %d groups: the curriculum dropped the other %d played.",
                *(step + 1, len(kept), wanted, len(played) - len(kept)),
            )
        return Experience(played, _with_mirrored(kept))

    def _draw(self, step: int, redraw: int = 0, count: int | None = None) -> Batch:
        tasks, runner = self.tasks, self.runner
        with self._answering_for("the curriculum or the population"):
            drawn = tasks.batch(step, redraw, count)
        ways = runner.settings, runner.memory, tasks.vary, self._counterpart
        return Batch.of(drawn, tasks.data.group_size, *ways)

    def measure(self, step: int) -> None:
        """Let the plugins play the agent: before a run's first step, and after each."""
        arena = self.arena(step)
        for kind, plugin in self.plugins.items():
            with self._answering_for(f"the {kind}'s `measure`"):
                plugin.measure(arena)

    def arena(self, step: int) -> Arena:
        return StepArena(self.runner, self.tasks, step)

    def _answering_for(self, who: str) -> AbstractContextManager[None]:
        """With no policy it is `mage check` that runs, and that has words of its own."""
        return answering_for(who) if self.runner.policy else nullcontext()

    def state_dict(self) -> dict[str, Any]:
        """By kind, each plugin's state and its registered name."""
        return {
            "plugins": {kind: plugin.state_dict() for kind, plugin in self.plugins.items()},
            "plugin_names": {kind: registry.name_of(p) for kind, p in self.plugins.items()},
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """A run may start from the checkpoint of one with another plugin, which starts anew."""
        for kind, plugin in self.plugins.items():
            if not (state := saved["plugins"].get(kind)):
                continue
            name = registry.name_of(plugin)
            if (was := saved["plugin_names"].get(kind, name)) != name:
                log.warning("The %s '%s' starts anew: the checkpoint's is '%s'.", kind, name, was)
                continue
            try:
                plugin.load_state_dict(state)
            except Exception as error:
                raise ConfigError(
                    f"the {kind} '{name}' cannot take back the state that the checkpoint holds "
                    f"for it: {type(error).__name__}: {error}"
                ) from error


def _with_mirrored(groups: Sequence[Group]) -> list[Group]:
    """The other seats of a group's self-play are a group of their own."""
    sides = ([m.mirrored for m in g.members if m.mirrored and m.mirrored.turns] for g in groups)
    return [*groups, *(Group(members[0].task, members) for members in sides if members)]


@contextmanager
def _timed(seconds: dict[str, float], phase: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[phase] = time.perf_counter() - start
