"""Who moves in a warm start's demonstrations."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from mage_pl import (
    Adviser,
    ConfigError,
    Environment,
    Observation,
    Outcome,
    Play,
    Seen,
    Task,
    Teacher,
    require_positive,
    require_range,
)
from mage_pl.support import changed, derive


@dataclass(kw_only=True)
class Histories(Teacher):
    """Algorithm Distillation: a Q-learner that starts anew on each task, and is seen to improve.

    Args:
        every: One episode in so many is shown; the learner plays the others unseen.
        skip: Episodes before the first that is shown. With many, only an expert is left to copy.
        states: It keeps values for each `anchor`, or takes all observations for `one` state.
        gamma: The discount for each move.
        prior: An action's value before it is tried, which counts as `prior_weight` tries.
        epsilon: The chance of a random move.
    """

    every: int = 1
    skip: int = 0
    states: Literal["anchor", "one"] = "anchor"
    gamma: float = 0.9
    prior: float = 0.5
    prior_weight: float = 2.0
    epsilon: float = 0.05

    def __post_init__(self) -> None:
        require_range(self, "every", low=1, high=10_000)
        require_range(self, "skip", high=10_000)
        require_range(self, "gamma", "epsilon", high=1)
        require_range(self, "prior", low=-1e9)
        require_positive(self, "prior_weight")

    def adviser(self, task: Task, practise: Callable[[], Play]) -> Adviser:
        return _Learner(self, task, practise).advise


class _Learner:
    """It knows what its episodes showed and paid, and nothing else."""

    def __init__(self, settings: Histories, task: Task, practise: Callable[[], Play]) -> None:
        self._settings, self._practise, self._turns = settings, practise, task.env.max_turns
        self._draws = random.Random(derive(task.seed, "histories"))
        start = [settings.prior * settings.prior_weight, settings.prior_weight]
        self._sums: dict[tuple[str, str], list[float]] = defaultdict(start.copy)
        self._last: tuple[str, str] | None = None  # the move that is yet to be paid
        self._episodes = 0

    def advise(self, task: Task, seen: Seen) -> str | None:
        while self._episodes < len(seen):
            if self._episodes:
                self._learn(seen[self._episodes - 1][-1], over=True)
            for _ in range(self._settings.every - 1 if self._episodes else self._settings.skip):
                self._play_unseen()
            self._episodes += 1
        return self._move(seen[-1][-1])

    def _play_unseen(self) -> None:
        with closing(self._practise()) as game:
            try:
                seen, turns = next(game), 0
                while turns < self._turns:
                    turns += not seen.for_opponent
                    seen = game.send("" if seen.for_opponent else self._move(seen) or "")
                self._learn(seen, over=True)
            except StopIteration as end:
                self._learn(end.value, over=True)

    def _move(self, seen: Observation | Outcome) -> str | None:
        self._learn(seen, over=False)
        if not (values := self._values(seen)):
            return None
        best = max(values.values())
        explores = self._draws.random() < self._settings.epsilon
        move = self._draws.choice([a for a, value in values.items() if explores or value == best])
        self._last = self._state(seen), move
        return move

    def _learn(self, seen: Observation | Outcome, *, over: bool) -> None:
        if self._last:
            forfeit = getattr(seen, "forfeit", None) or 0.0  # where the turns ran out
            later = max(self._values(seen).values(), default=0.0)
            sums, self._last = self._sums[self._last], None
            sums[0] += seen.reward + (forfeit if over else self._settings.gamma * later)
            sums[1] += 1

    def _values(self, seen: Observation | Outcome) -> dict[str, float]:
        state, actions = self._state(seen), getattr(seen, "actions", ())
        return {a: self._sums[state, a][0] / self._sums[state, a][1] for a in actions}

    def _state(self, seen: Observation | Outcome) -> str:
        return "" if self._settings.states == "one" else getattr(seen, "anchor", None) or seen.text


@dataclass(kw_only=True)
class HintReader(Teacher):
    """Makes the first move that a hint names, and else a random one: it teaches only to read.

    Args:
        share: Of a solution, the hint's.
    """

    share: float = 0.5

    def __post_init__(self) -> None:
        require_range(self, "share", high=1)

    def check(self, env: Environment) -> None:
        if not env.gives_hints:
            raise ConfigError(f"it needs hints, and {type(env).__name__} gives none")

    def pose(self, task: Task) -> Task:
        return replace(task, hint=self.share)

    def adviser(self, task: Task, practise: Callable[[], Play]) -> Adviser:
        draws = random.Random(derive(task.seed, "hint reader"))

        def advise(task: Task, seen: Seen) -> str | None:
            if not isinstance(now := seen[-1][-1], Observation) or not now.actions:
                return None
            return _first_named(now.hint, now.actions) or draws.choice(now.actions)

        return advise


def _first_named(hint: str, actions: Iterable[str]) -> str | None:
    names = "|".join(map(re.escape, sorted(actions, key=len, reverse=True)))
    found = re.search(rf"(?<!\w)(?:{names})(?!\w)", hint)
    return found[0] if found else None


@dataclass(kw_only=True)
class Elsewhere(Teacher):
    """The expert, in a changed environment: it can teach a skill and leave a fact untold.

    Args:
        env: Fields to change in the training environment.
        hints: Shares of a solution, from which each task's hint is drawn.
    """

    env: dict[str, Any] = field(default_factory=dict)
    hints: list[float] = field(default_factory=lambda: [0.0])

    def __post_init__(self) -> None:
        if not (self.hints and all(0 <= share < 1 for share in self.hints)):
            raise ConfigError(f"hints needs shares of at least 0 and below 1, got {self.hints}")
        self._changed: dict[int, tuple[Environment, Environment]] = {}

    def check(self, env: Environment) -> None:
        if type(env).expert is Environment.expert:
            raise ConfigError(f"{type(env).__name__} has no `expert`")
        if any(self.hints) and not env.gives_hints:
            raise ConfigError(f"`hints` are set, and {type(env).__name__} gives none")
        self._instead_of(env)

    def pose(self, task: Task) -> Task:
        env = self._instead_of(task.env)
        size = env.size(task.split)
        hint = self.hints[derive(task.seed, "hint") % len(self.hints)]
        return replace(task, env=env, index=task.seed % size if size else 0, hint=hint)

    def adviser(self, task: Task, practise: Callable[[], Play]) -> Adviser:
        return task.env.expert

    def _instead_of(self, env: Environment) -> Environment:
        if id(env) not in self._changed:
            other = changed(env, self.env, "model.warm_start.teacher.env")
            other.prepare()
            self._changed[id(env)] = env, other  # the first is held, so that its id stays its own
        return self._changed[id(env)][1]
