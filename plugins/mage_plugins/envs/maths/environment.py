"""Math problems from the user's files, with QuestA's hints."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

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
from mage_pl.support import user_path
from mage_plugins.envs.maths import answers, finding, problems
from mage_plugins.envs.shared.hints import hint
from mage_plugins.envs.shared.unusable import Fits, fitting
from mage_plugins.envs.shared.worker import Worker

_checker = Worker()
_call = lru_cache(maxsize=4096)(_checker.call)  # a group repeats its answers


@dataclass(kw_only=True)
class Math(Environment):
    """Math problems from files, checked by math-verify. A right answer pays 1.

    Args:
        path: One file, or a folder of files named for their splits.
        problem_column: Null recognizes the usual names, as for the next two.
        answer_column: The final answer.
        solution_column: The worked solution, from which hints are cut.
        held_out: The share of the problems for each of validation and test, where it has no file.
        split_seed: Fixes which problems those are.
        test_only: Every problem is a test problem, for a panel.
        hide_answer: Cut a hint short before it would show the final answer.
        lenient: Mark by QuestA's rule, which accepts some wrong answers.
        check_seconds: CPU time after which an answer counts as wrong.
        reward_scale: Training multiplies rewards by this.
    """

    max_turns = 1
    notes = ("right", "wrong")
    takes_any_reply = True
    gives_hints = True

    path: str = "data/math"
    problem_column: str | None = None
    answer_column: str | None = None
    solution_column: str | None = None
    held_out: float = 0.1
    split_seed: int = 0
    test_only: bool = False
    hide_answer: bool = True
    lenient: bool = False
    check_seconds: float = 5.0
    reward_scale: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "held_out", "check_seconds", "reward_scale")
        require_range(self, "held_out", high=0.4)
        require_range(self, "check_seconds", high=3600)
        self._fits: Fits | None = None

    def prepare(self) -> None:
        self.size("train")
        _checker.call(answers.load)

    def close(self) -> None:
        _checker.close()

    def size(self, split: Split) -> int:
        return len(self._splits[split])

    def keep_fitting(self, fits: Fits) -> None:
        self._fits, self._splits = fits, fitting(self._loaded, fits)

    def independent_unit(self, task: Task) -> str:
        return self._problem(task).key

    def rules(self, task: Task) -> str:
        return ""

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        problem, shown = self._problem(task), self._hint(task)
        reply = yield Observation(problem.text + shown, forfeit=0.0, hint=shown)
        if reply and getattr(reply, "form", None) == "boxed":  # which gives the last box alone
            reply = getattr(reply, "said", reply)
        if not (readings := finding.readings(reply, lenient=self.lenient)):
            return Outcome("You gave no final answer.", 0.0, False, "wrong", invalid=True)
        right = any(self._agrees(problem.answer, parts) for parts in readings)
        note = "right" if right else "wrong"
        return Outcome(f"Your answer is {note}.", float(right), right, note)

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str:
        return f"\\boxed{{{self._problem(task).answer}}}"

    def secrets(self, task: Task, start: Chance) -> Sequence[str]:
        texts = self.expert(task, ()), self._problem(task).solution
        return [text for text in texts if text and not task.hint]

    def _agrees(self, gold: str, parts: Sequence[str]) -> bool:
        """Several parts make up the answer, or each is the answer in another form."""
        if all(self._equal(gold, part) for part in dict.fromkeys(parts)):
            return True
        is_list = len(parts) > 1 and not re.fullmatch(r"[-\d.]+|\d{1,3}(,\d{3})+", gold)
        return is_list and self._equal(gold, ", ".join(parts))

    def _equal(self, gold: str, given: str) -> bool:
        if (is_same := answers.same_text(gold, given)) or answers.is_talk(gold, given):
            return is_same
        return bool(_call(answers.equivalent, gold, given, self.lenient, self.check_seconds))

    @cached_property
    def _splits(self) -> problems.Splits:
        return self._loaded

    @cached_property
    def _loaded(self) -> problems.Splits:
        columns = problems.Columns(self.problem_column, self.answer_column, self.solution_column)
        path = user_path(self.path).absolute()
        return problems.load(path, columns, self.held_out, self.split_seed, self.test_only)

    def _problem(self, task: Task) -> problems.Problem:
        return self._splits[task.split][task.index]

    def _hint(self, task: Task) -> str:
        if not task.hint:
            return ""
        if not any(problem.solution for problem in self._splits[task.split]):
            raise ConfigError(
                f"hints need worked solutions, and {self.path} has none; "
                "set data.env.solution_column"
            )
        problem = self._problem(task)
        start = problem.solution[: math.floor(task.hint * len(problem.solution))]
        if self.hide_answer:
            start = start[: len(answers.before_answer(problem.solution, problem.answer))]
        return hint(problem.text, start, self._fits)
