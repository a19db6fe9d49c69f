"""reasoning-gym's generated tasks. The library runs in the checking process only."""

import json
import random
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

from mage_pl import (
    Chance,
    ConfigError,
    Environment,
    Observation,
    Outcome,
    Play,
    Split,
    Task,
    require_positive,
    require_range,
)
from mage_pl.support import import_extra, uniform, unknown
from mage_plugins.envs import reasoning_guards
from mage_plugins.envs.shared.unusable import Fits, fitting
from mage_plugins.envs.shared.worker import Worker, time_limit

_HELD_OUT = 0.1
_MAX_ANSWER_CHARACTERS = 100_000
_NONSENSE, _PROBED = ("no idea", "?"), 3
_checker = Worker()


@dataclass(frozen=True)
class _Question:
    number: int
    text: str
    answer: str | None

    @property
    def place(self) -> str:
        return f"question {self.number}"


@dataclass(kw_only=True)
class ReasoningGym(Environment):
    """A generated task of reasoning-gym. An answer with full marks pays 1.

    Args:
        dataset: Its name in reasoning-gym.
        options: Its settings there.
        problems: How many to generate. A tenth each is for validation and for test.
        check_seconds: CPU time after which an answer counts as wrong.
        reward_scale: Training multiplies rewards by this.
    """

    max_turns = 1
    notes = ("right", "wrong")
    takes_any_reply = True

    dataset: str = "chain_sum"
    options: dict[str, Any] = field(default_factory=dict)
    problems: int = 2000
    check_seconds: float = 5.0
    reward_scale: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "problems", "check_seconds", "reward_scale")
        require_range(self, "check_seconds", high=3600)

    def prepare(self) -> None:
        self.size("train")

    def close(self) -> None:
        _checker.close()

    def size(self, split: Split) -> int:
        return len(self._questions[split])

    def keep_fitting(self, fits: Fits) -> None:
        self._questions = fitting(_splits(self._recipe), fits)

    def rules(self, task: Task) -> str:
        return ""

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        question = self._question(task)
        answer = yield Observation(question.text, forfeit=0.0)
        if not 0 < len(answer) <= _MAX_ANSWER_CHARACTERS:
            return Outcome("You gave no answer.", 0.0, False, "wrong", True, {"score": 0.0})
        score = _checker.call(_score, self._recipe, question.number, answer, self.check_seconds)
        right = score is not None and score >= 1
        note = "right" if right else "wrong"
        metrics = {"score": score or 0.0}
        return Outcome(f"Your answer is {note}.", float(right), right, note, metrics=metrics)

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str | None:
        return self._question(task).answer

    @cached_property
    def _recipe(self) -> str:
        return json.dumps([self.dataset, self.options, self.problems], sort_keys=True)

    @cached_property
    def _questions(self) -> dict[Split, list[_Question]]:
        return _splits(self._recipe)

    def _question(self, task: Task) -> _Question:
        return self._questions[task.split][task.index]


@lru_cache(maxsize=64)
def _splits(recipe: str) -> dict[Split, list[_Question]]:
    """A question's text decides its split, so that other options never move it to another."""
    generated = _checker.call(_generate, recipe)
    distinct = {text: _Question(n, text, answer) for n, (text, answer) in enumerate(generated)}
    splits: dict[Split, list[_Question]] = {"train": [], "validation": [], "test": []}
    for text, question in distinct.items():
        draw = uniform(text)
        split: Split = "test" if draw < _HELD_OUT else "validation"
        splits[split if draw < 2 * _HELD_OUT else "train"].append(question)
    return splits


# What follows runs in the checking process.


def _generate(recipe: str) -> list[tuple[str, str | None]]:
    try:
        entries = [_entry(recipe, number) for number in range(len(_dataset(recipe)))]
    except ConfigError:
        raise
    except Exception as error:  # it refuses options by assertions, or only when it uses them
        raise ConfigError(f"reasoning-gym cannot generate {recipe}: {error}") from error
    for number, reply in product(range(min(len(entries), _PROBED)), _NONSENSE):
        if _score(recipe, number, reply, 0) >= 1:  # in another version, or with other options
            raise ConfigError(f"reasoning-gym's scorer pays the reply {reply!r} in {recipe}")
    return [
        (e["question"].strip(), None if e["answer"] is None else str(e["answer"])) for e in entries
    ]


def _score(recipe: str, number: int, answer: str, seconds: float) -> float:
    dataset, entry = _dataset(recipe), _entry(recipe, number)
    with time_limit(seconds):
        return reasoning_guards.score(json.loads(recipe)[0], dataset, answer, entry)


@lru_cache(maxsize=64)
def _dataset(recipe: str) -> Any:
    name, options, size = json.loads(recipe)
    factory = import_extra("reasoning_gym.factory", "reasoning-gym")
    if name == "composite":
        raise ConfigError("for several of reasoning-gym's datasets, use the environment `mix`")
    if name not in factory.DATASETS:
        raise unknown("dataset", name, factory.DATASETS)
    known = {option.name for option in fields(factory.DATASETS[name][1])} - {"size"}
    for option in options:
        if option not in known:
            raise unknown(f"option of {name}", option, known)
    return factory.create_dataset(name, **{"seed": 0, **options}, size=size)


@lru_cache(maxsize=256)
def _entry(recipe: str, number: int) -> dict[str, Any]:
    dataset = _dataset(recipe)
    random.seed(number)  # some generators draw from the global one
    return dict(dataset[number])
