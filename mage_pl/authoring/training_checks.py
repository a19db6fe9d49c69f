"""The contracts of populations, curricula and normalizers, over a few steps of mock training."""

import json
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mage_pl import credit, evaluate, rollout, tasks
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
from mage_pl.chance import Chance, derive
from mage_pl.interfaces import (
    Curriculum,
    Environment,
    Normalizer,
    Objective,
    Opponent,
    Population,
)
from mage_pl.types import Group, MetaEpisode, Split, Task

_STEPS, _GROUPS, _GROUP_SIZE = 6, 4, 4
_MEASURED_TASKS = 32
_STATEFUL: tuple[type, ...] = (Population, Curriculum, Normalizer)


@dataclass
class _FewTasks:
    """The arena's environment, cut short for a plugin that measures every task."""

    env: Environment

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def size(self, split: Split) -> int:
        return min(self.env.size(split) or 0, _MEASURED_TASKS)


class _Training:
    """Trains as the module does, with fresh copies of the plugins and an agent that guesses.

    It is also their `Arena`. `record` lists what each step chose and computed.
    """

    def __init__(self, bench: Bench, step: int = 0) -> None:
        self._bench, self._env, self.settings, self.step = bench, bench.env, bench.settings, step
        many = (bench.env.size("train") or 0) > _MEASURED_TASKS
        self.env: Any = _FewTasks(bench.env) if many else bench.env
        self.plugins = {kind: replace(bench.parts[kind]) for kind in _STATEFUL if bench.parts[kind]}
        if population := self.plugins.get(Population):
            population.check(bench.env)
        self.plugins[Curriculum].check(bench.env, population)
        self.record: list[Any] = []
        self.groups: list[Group] = []
        self.cache: dict[str, str] = {}

    def run(self, until: int) -> "_Training":
        if self.step == 0:
            self._measure()
        while self.step < until:
            self.record.append(self._step())
        return self

    def states(self) -> dict[type, Any]:
        return {kind: plugin.state_dict() for kind, plugin in self.plugins.items()}

    def members(self, split: Split) -> list[Opponent]:
        if Population not in self.plugins:
            return []
        members = self.plugins[Population].members(split)
        _require_members(members, split)
        self._env.check(members)
        return list(members)

    def _step(self) -> list[Any]:
        curriculum, normalizer = self.plugins[Curriculum], self.plugins[Normalizer]
        weights = [f"{o.name} has the weight {o.weight}" for o in self.members("train")]
        draws = [partial(self._draw, self.chance("group", n)) for n in range(_GROUPS)]
        chosen = [_required_task(curriculum.choose(draw, self.step)) for draw in draws]
        self.groups = self.play(chosen, _GROUP_SIZE)
        kept = [group for group in self.groups if curriculum.keeps(group)]
        for group in credit.regroup(kept, normalizer):
            credit.assign(group, self._bench.parts[Objective], _Checked(normalizer))
        for plugin in self.plugins.values():
            plugin.update(self.groups)
        self.step += 1
        self._measure()
        figures = [item for plugin in self.plugins.values() for item in plugin.metrics().items()]
        for name, value in figures:
            require_finite(value, f"the metric '{name}'")
        return [
            weights,
            [(t.opponent_name, t.seat, t.seed, t.index, t.hint, repr(t.env)) for t in chosen],
            [f"advantage {t.advantage}" for g in kept for m in g.members for t in m.turns],
            figures,
        ]

    def _measure(self) -> None:
        for plugin in self.plugins.values():
            plugin.measure(self)

    def _draw(
        self,
        chance: Chance,
        env: Environment | None = None,
        opponents: Sequence[Opponent] | None = None,
    ) -> Task:
        opponents = self.members("train") if opponents is None else opponents
        return tasks.draw(env or self._env, opponents, "train", chance)

    def chance(self, *names: int | str) -> Chance:
        return Chance(derive("check", self.step, *names))

    def tasks(self, count: int, opponent: Opponent | None = None) -> list[Task]:
        chance, opponents = self.chance("tasks"), [opponent] if opponent else None
        return [self._draw(chance, opponents=opponents) for _ in range(count)]

    def play(self, tasks: Sequence[Task], size: int, episodes: int | None = None) -> list[Group]:
        settings, play = evaluate.whole(self.settings, episodes), _playing(Guesser())
        return rollout.play_groups(tasks, size, settings, Forgetful(), play)

    def exact_rewards(self, tasks: Sequence[Task]) -> list[list[float]]:
        play = _playing(Guesser(steady=True))
        return evaluate.exact_rewards(tasks, self.settings, Forgetful(), play)

    def snapshot(self) -> dict[str, Any]:
        return {"step": self.step}

    def cached(self, key: str, measure: Callable[[], Any]) -> Any:
        if key not in self.cache:
            self.cache[key] = json.dumps(measure())
        return json.loads(self.cache[key])


class TrainingChecks:
    def __init__(self, bench: Bench) -> None:
        self._bench, self._repeatable = bench, False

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
        self._whole = _Training(self._bench).run(_STEPS)

    def _another(self, step: int = 0) -> _Training:
        training = _Training(self._bench, step)
        training.cache = self._whole.cache
        return training

    def _repeats(self) -> None:
        with no_global_draws():
            again = self._another().run(_STEPS)
        mend = (
            "Draw from `draw` or `arena.chance` alone, and keep state on the instance: "
            "create it in __post_init__, not in the class or in a field."
        )
        require_same(self._whole.record, again.record, "in a second run with one seed", mend)
        self._repeatable = True

    def _has_plain_state(self) -> None:
        state = self._whole.states()[self._bench.kind]
        require(type(state) is dict, f"`state_dict` gave {brief(state)}", "Return a plain dict.")
        _require_plain(state, "state_dict()")

    def _resumes(self) -> None:
        skip_unless_repeatable(self._repeatable)
        stop = _STEPS // 2
        resumed = self._another(stop)
        for kind, state in deepcopy(self._another().run(stop).states()).items():
            if state:
                resumed.plugins[kind].load_state_dict(state)
        mend = "Put all that it learns in `state_dict`, and take it all back in `load_state_dict`."
        when = f"resumed at step {stop}"
        require_same(self._whole.record[stop:], resumed.run(_STEPS).record, when, mend)

    def _holds_panels_still(self) -> None:
        for split in ("validation", "test"):
            before, after = (
                [(o.name, o.weight, repr(o.player)) for o in training.members(split)]
                for training in (self._another(), self._whole)
            )
            mend = 'Let only `members("train")` change, or scores at two steps cannot be compared.'
            require_same(before, after, f"in {split}, after training", mend)

    def _takes_edge_groups(self) -> None:
        meta = self._members()[0]
        for normalizer in (replace(self._bench.plugin), self._whole.plugins[Normalizer]):
            for size in (1, _GROUP_SIZE):
                _Checked(normalizer).advantages(Group(meta.task, [meta] * size))

    def _ignores_order(self) -> None:
        members = self._members()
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


def _playing(agent: Guesser) -> rollout.PlayAll:
    return partial(rollout.play, agent=agent)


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
