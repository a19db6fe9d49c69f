"""The contracts of populations, curricula and normalizers, over a few steps of mock training."""

from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, cast

from mage_pl.algorithm.orchestrator import Learner, Orchestrator
from mage_pl.algorithm.task_source import TaskSource
from mage_pl.authoring.bench import Bench
from mage_pl.authoring.faults import (
    Check,
    Fault,
    brief,
    no_global_draws,
    require,
    require_finite,
    require_numbers,
    require_same,
    skip_unless_repeatable,
)
from mage_pl.authoring.rehearsal import Forgetful, Guesser
from mage_pl.config.sections import DataConfig
from mage_pl.core.chance import derive
from mage_pl.core.environment import Environment, Opponent, Split, Task
from mage_pl.core.errors import ConfigError
from mage_pl.core.plugins import Arena, Curriculum, Draw, Normalizer, Objective, Population
from mage_pl.core.sampler import Sampler
from mage_pl.core.trajectory import Group, MetaEpisode
from mage_pl.rollout import tasks
from mage_pl.rollout.runner import Runner

_STEPS, _GROUPS, _GROUP_SIZE = 6, 4, 4
_MEASURED_TASKS, _MOST_STEPS = 32, 202
_STATEFUL: tuple[type, ...] = (Population, Curriculum, Normalizer)


@dataclass
class _FewTasks:
    """The arena's environment, cut short for a plugin that measures every task."""

    env: Environment

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def size(self, split: Split) -> int:
        return min(self.env.size(split) or 0, _MEASURED_TASKS)


class _Guessing(Runner):
    """Has no model: the agent and its snapshots guess."""

    def responder(self, *decoding: float) -> Any:
        return nullcontext(Guesser(steady=not decoding[0]))


class _Training(Orchestrator):
    """Trains fresh copies of the plugins. `record` lists what each step chose and computed."""

    def __init__(self, bench: Bench, step: int = 0) -> None:
        self.own = {kind: replace(bench.parts[kind]) for kind in _STATEFUL if bench.parts[kind]}
        population, curriculum = self.own.get(Population), self.own[Curriculum]
        if population:
            population.check(bench.env)
        curriculum.check(bench.env, population)
        data = DataConfig(
            bench.env, population, _CheckedCurriculum(curriculum), _GROUPS, _GROUP_SIZE
        )
        super().__init__(
            TaskSource(data, derive("check")),
            _Guessing(None, bench.parts[Sampler], bench.settings, Forgetful()),
            bench.parts[Objective],
            _Checked(self.own[Normalizer]),
        )
        self.plugins = {kind.__name__.lower(): plugin for kind, plugin in self.own.items()}
        self.record: list[Any] = []
        self._step = step

    def run(self, until: int) -> "_Training":
        if self._step == 0:
            self.measure(0)
        for step in range(self._step, until):
            weights = [f"{o.name} has the weight {o.weight}" for o in self.members("train")]
            result = self.step(step, Learner())
            for name, value in result.figures.items():
                require_finite(value, f"the metric '{name.partition('/')[2]}'")
            self.groups = result.experience.played
            chosen = [group.task for group in self.groups]
            turns = [t for g in result.experience.kept for m in g.members for t in m.turns]
            self.record.append(
                [
                    weights,
                    [
                        (t.opponent_name, t.seat, t.seed, t.index, t.hint, repr(t.env))
                        for t in chosen
                    ],
                    [f"advantage {turn.advantage}" for turn in turns],
                    list(result.figures.items()),
                ]
            )
        return self

    def arena(self, step: int) -> Arena:
        arena = super().arena(step)
        if (arena.env.size("train") or 0) > _MEASURED_TASKS:
            arena.env = cast(Environment, _FewTasks(arena.env))
        return arena

    def members(self, split: Split) -> list[Opponent]:
        if Population not in self.own:
            return []
        members = self.own[Population].members(split)
        _require_members(members, split)
        self.tasks.data.env.check(members)
        return list(members)


class TrainingChecks:
    def __init__(self, bench: Bench) -> None:
        self._bench, self._repeatable = bench, False
        # A plugin that acts `every` few steps does so once before the stop, and once after.
        every = getattr(bench.plugin, "every", 0)
        self._steps = min(max(_STEPS, 2 * every + 2), _MOST_STEPS) if type(every) is int else _STEPS

    def checks(self) -> dict[str, Check]:
        checks = {
            "trains, with the right types and no NaN": self._trains,
            "same seed, same run, and no global generator": self._repeats,
            "its state is plain data": self._has_plain_state,
            "resumes from its state": self._resumes,
        }
        if self._bench.kind is Population:
            checks["validation and test opponents are fixed"] = self._holds_panels_still
        if self._bench.kind is Normalizer:
            checks["takes equal outcomes, and a lone member"] = self._takes_edge_groups
            checks["the order of members does not matter"] = self._ignores_order
        return checks

    def _trains(self) -> None:
        self._bench.env.prepare()
        tasks.prepare(self._bench.env, _Training(self._bench).members("train"), "train")
        self._whole = _Training(self._bench).run(self._steps)

    def _repeats(self) -> None:
        with no_global_draws():
            again = _Training(self._bench).run(self._steps)
        mend = (
            "Draw from `draw` or `arena.chance` alone, and keep state on the instance: "
            "create it in __post_init__, not in the class or in a field."
        )
        require_same(self._whole.record, again.record, "in a second run with one seed", mend)
        self._repeatable = True

    def _has_plain_state(self) -> None:
        state = self._whole.own[self._bench.kind].state_dict()
        require(type(state) is dict, f"`state_dict` gave {brief(state)}", "Return a plain dict.")
        _require_plain(state, "state_dict()")

    def _resumes(self) -> None:
        skip_unless_repeatable(self._repeatable)
        stop = self._steps // 2
        resumed = _Training(self._bench, stop)
        state = deepcopy(_Training(self._bench).run(stop).state_dict())
        mend = "Put all that it learns in `state_dict`, and take it all back in `load_state_dict`."
        try:
            resumed.load_state_dict(state)
        except ConfigError as error:
            raise Fault(str(error), mend) from error
        when = f"resumed at step {stop}"
        require_same(self._whole.record[stop:], resumed.run(self._steps).record, when, mend)

    def _holds_panels_still(self) -> None:
        for split in ("validation", "test"):
            before, after = (
                [(o.name, o.weight, repr(o.player)) for o in training.members(split)]
                for training in (_Training(self._bench), self._whole)
            )
            mend = 'Let only `members("train")` change, or scores at two steps cannot be compared.'
            require_same(before, after, f"in {split}, after training", mend)

    def _takes_edge_groups(self) -> None:
        meta = self._members()[0]
        for normalizer in (replace(self._bench.plugin), self._whole.own[Normalizer]):
            for size in (1, _GROUP_SIZE):
                _Checked(normalizer).advantages(Group(meta.task, [meta] * size))

    def _ignores_order(self) -> None:
        members = sorted(self._members(), key=lambda meta: meta.score)
        forward, backward = (
            _Checked(replace(self._bench.plugin)).advantages(Group(members[0].task, members[::way]))
            for way in (1, -1)
        )
        for first, second in zip(forward, reversed(backward), strict=True):
            require(
                all(
                    abs(a - b) <= 1e-6 * max(1, abs(a)) for a, b in zip(first, second, strict=True)
                ),
                f"in the reversed group, {brief(first)} became {brief(second)}",
                "Treat all members alike, and give their rows in the order of `group.members`.",
            )

    def _members(self) -> list[MetaEpisode]:
        return max(self._whole.groups, key=lambda g: len({m.score for m in g.members})).members


@dataclass
class _Checked(Normalizer):
    normalizer: Normalizer

    def key(self, meta: MetaEpisode, group: int) -> Hashable:
        return self.normalizer.key(meta, group)

    def advantages(self, group: Group) -> list[list[float]]:
        rows = self.normalizer.advantages(group)
        require(
            hasattr(rows, "__len__") and len(rows) == len(group.members),
            f"`advantages` gave {brief(rows)} for {len(group.members)} members",
            "Give a list for each member, with a number for each of its turns.",
        )
        for row, member in zip(rows, group.members, strict=True):
            require_numbers(row, len(member.turns), "a member's `advantages`", "of its turns")
        return rows


@dataclass
class _CheckedCurriculum(Curriculum):
    curriculum: Curriculum

    def __post_init__(self) -> None:
        self.max_redraws = self.curriculum.max_redraws

    def choose(self, draw: Draw, step: int) -> Task:
        return _required_task(self.curriculum.choose(draw, step))

    def keeps(self, group: Group) -> bool:
        return self.curriculum.keeps(group)


def _required_task(task: Any) -> Task:
    mend = "Return what `draw()` gave, or a copy from `dataclasses.replace`."
    require(isinstance(task, Task), f"`choose` gave {brief(task)}", mend)
    require(task.split == "train", f"`choose` gave a task of the {task.split} split", mend)
    require(0 <= task.hint <= 1, f"`choose` set the hint {task.hint}", "Keep it from 0 to 1.")
    size = task.env.size("train")
    require(size is None or 0 <= task.index < size, f"`choose` set the index {task.index}", mend)
    return replace(task)


def _require_members(members: Any, split: Split) -> None:
    gave = f'`members("{split}")` gave'
    require(
        isinstance(members, Sequence) and all(isinstance(o, Opponent) for o in members),
        f"{gave} {brief(members)}",
        "Return a list of mage_pl.Opponent.",
    )
    require(
        any(opponent.weight > 0 for opponent in members),
        f"{gave} no opponent with a weight above 0",
        "Keep at least one in play, for every split.",
    )
    names = [opponent.name for opponent in members]
    mend = "Give each a name of its own: metrics are kept by name."
    require(len(set(names)) == len(names), f"{gave} the names {brief(names)}", mend)


def _require_plain(value: Any, where: str) -> None:
    if type(value) is dict:
        for key, item in value.items():
            _require_plain(key, f"a key of {where}")
            _require_plain(item, f"{where}[{key!r}]")
    elif type(value) in (list, tuple):
        for number, item in enumerate(value):
            _require_plain(item, f"{where}[{number}]")
    elif type(value) not in (int, float, bool, str, type(None)):
        raise Fault(
            f"{where} is a {type(value).__name__}",
            "Convert it to numbers, strings, lists and dicts: checkpoints are read without "
            "running code.",
        )
