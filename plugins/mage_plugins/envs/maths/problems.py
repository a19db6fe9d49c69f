"""Reads math problems from tables."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from mage_pl import ConfigError, Split
from mage_pl.support import unknown
from mage_plugins.envs.maths.finding import MAX_ANSWER_CHARACTERS, after_hashes, boxed
from mage_plugins.envs.shared import splits
from mage_plugins.envs.shared.table import Row, plain_name, read_table
from mage_plugins.envs.shared.unusable import Unusable

log = logging.getLogger(__name__)
_USUAL_COLUMNS = {
    "problem": ("problem", "question", "prompt"),
    "answer": ("answer", "final_answer", "expected_answer", "reward_model", "ground_truth"),
    "solution": ("generation", "solution"),
}
_NUMBER = r"[-\u2212+€$]?\s?({})\s?(?:%|€|[A-Za-z]{{1,3}}|[eE][-+]?\d+)?".format
_COMMA = re.compile(_NUMBER(r"\d+,\d+"))
_GROUPS_AND_COMMA = re.compile(_NUMBER(r"\d{1,3}(?:[.'\s]\d{3})+,\d+|\d{1,3}(?:\.\d{3}){2,}"))
_THOUSANDS = re.compile(_NUMBER(r"[1-9]\d{0,2}[.,]\d{3}"))


@dataclass(frozen=True)
class Problem:
    text: str
    answer: str
    solution: str
    place: str

    @property
    def key(self) -> str:
        return splits.key_of(self.text)


@dataclass(frozen=True)
class Columns:
    """The names that the user gave. The others are recognized."""

    problem: str | None = None
    answer: str | None = None
    solution: str | None = None

    def names(self, role: str) -> tuple[str, ...]:
        given = getattr(self, role)
        return (plain_name(given),) if given else _USUAL_COLUMNS[role]

    def find(self, role: str, row: Row) -> str | None:
        found = next(filter(row.has, self.names(role)), None)
        if found is None and (given := getattr(self, role)):
            raise ConfigError(f"{row.place}: {unknown('column', given, row.cells)}")
        return found


Splits = dict[Split, list[Problem]]


def load(path: Path, columns: Columns, held_out: float, seed: int, test_only: bool) -> Splits:
    """Each split's problems. No problem, nor any duplicate of it, is in two."""
    if not (files := splits.tables(path, test_only=test_only)):
        raise ConfigError(
            f"no math problems at {path}. Put a JSON Lines, JSON, CSV or Parquet file there, or a "
            "folder of such files named train, validation and test, or set data.env.path. "
            "GSM8K's files are in github.com/openai/grade-school-math; "
            "docs/reference/math.md lists others"
        )

    def read(file: Path) -> Sequence[Problem]:
        return _read(file, columns, file.stat().st_mtime_ns)

    found: Splits = {"train": [], "validation": [], "test": []}
    if test_only:
        found["test"] = [problem for file in files for problem in read(file)]
    else:
        found = splits.divided(path, files, read, held_out, seed)
    return {split: _distinct(problems, path) for split, problems in found.items()}


def _distinct(problems: Iterable[Problem], source: Path) -> list[Problem]:
    """Problems that differ only in spaces and case are two, if their answers differ."""
    kept, seen, repeats = [], set[Any](), 0
    for problem in problems:
        marks = problem.text, (problem.key, problem.answer)
        if seen.isdisjoint(marks):
            kept.append(problem)
            seen.update(marks)
        else:
            repeats += 1
    if repeats:
        log.warning("%s: %d rows repeat a problem, which counts once", source, repeats)
    return kept


@lru_cache(maxsize=64)
def _read(file: Path, columns: Columns, modified: int) -> Sequence[Problem]:
    unusable, dropped = Unusable("rows"), Unusable("rows")
    usable, separator = 0, ""

    def problems() -> Iterable[Problem]:
        nonlocal usable, separator
        for row in read_table(file, [n for role in _USUAL_COLUMNS for n in columns.names(role)]):
            with unusable.catching():
                problem, usable, separator = _problem(row, columns), usable + 1, row.separator
                if problem:
                    yield problem
                else:
                    dropped.add(row.place)

    found = _distinct(problems(), file)
    unusable.settle(usable)
    if dropped.count:
        message = "Left out %d of %d rows, whose `generation` lacks the answer; the first is %s"
        log.warning(message, dropped.count, usable, dropped.first[0])
    if separator:
        _refuse_decimal_commas(found, separator)
    return found


def _problem(row: Row, columns: Columns) -> Problem | None:
    """`None` for a row that QuestA drops."""
    found = {role: columns.find(role, row) for role in _USUAL_COLUMNS}
    texts = {role: _texts(row, name) if name else [] for role, name in found.items()}
    if isinstance(row.value("final_answer"), list) and isinstance(row.value("context"), str):
        texts["problem"].insert(0, row.text("context"))  # OlympiadBench's
    text, answer = "\n\n".join(texts["problem"]), ", ".join(texts["answer"])
    solution = next(iter(texts["solution"]), "")
    is_generated = found["solution"] == "generation"
    solution = _after_thinking(solution) if is_generated else solution.strip()
    if not found["answer"]:
        answer = boxed(solution) or after_hashes(solution) or ""
    elif last := after_hashes(answer) or boxed(answer):
        answer, solution = last, solution or answer.strip()
    problem = Problem(text.strip(), answer.strip(), solution, row.place)
    for role, value in ("problem", problem.text), ("answer", problem.answer):
        if not value and found[role]:
            raise ConfigError(f"{row.place}: the {role} is empty")
        if not value:
            raise ConfigError(
                f"{row.place}: no column holds the {role}; "
                f"set data.env.{role}_column to one of: {', '.join(row.cells)}"
            )
    if row.separator and re.fullmatch(r"\(\d[\d.]*\)|\d[\d.,]*-", problem.answer):
        raise ConfigError(
            f"{row.place}: the answer {problem.answer} may be a negative number; "
            "write that with a minus sign in front"
        )
    if len(problem.answer) > MAX_ANSWER_CHARACTERS:
        raise ConfigError(
            f"{row.place}: the answer has over {MAX_ANSWER_CHARACTERS} characters; "
            "a worked solution belongs in a column of its own"
        )
    return None if is_generated and problem.answer not in solution else problem


def _texts(row: Row, column: str) -> list[str]:
    """A cell's texts. It may be a list, a chat, or verl's object with the `ground_truth`."""

    def within(value: Any, depth: int) -> list[str]:
        if depth and isinstance(value, list):
            return [text for item in value for text in within(item, depth - 1)]
        for key in ("content", "text", "ground_truth") if depth and isinstance(value, dict) else ():
            if key in value:
                return within(value[key], depth - 1)
        return [text] if (text := row.as_text(value, column)).strip() else []

    return within(row.value(column), 4)


def _refuse_decimal_commas(problems: Sequence[Problem], separator: str) -> None:
    """A spreadsheet writes numbers in its country's way, and only a decimal point shows which."""
    answers = (p.answer for p in problems if not _THOUSANDS.fullmatch(p.answer))
    has_points = any(re.fullmatch(r"-?\d+\.\d+", answer) for answer in answers)
    for problem in problems:
        answer = problem.answer
        if _THOUSANDS.fullmatch(answer):
            if separator == ";" and not has_points:
                whole, fraction = (
                    re.sub("[.,]", "", answer),
                    re.sub(r"[.,](\d+)", r".\g<1>0", answer),
                )
                doubt = f"may be whole or a fraction; write {whole} or {fraction}"
                raise ConfigError(f"{problem.place}: the answer {answer} {doubt}")
        elif _GROUPS_AND_COMMA.fullmatch(answer) or (
            _COMMA.fullmatch(answer) and (separator == ";" or not has_points)
        ):
            number = re.sub(r"(?<=\d)[.'\s](?=\d)", "", answer).replace(",", ".")
            raise ConfigError(
                f"{problem.place}: the answer {answer} may be a number or a list; "
                f"write {number}, with no decimal comma, or {answer.replace(',', ', ')}"
            )


def _after_thinking(generation: str) -> str:
    is_quoted = len(generation) > 1 and generation[0] == generation[-1] == '"'
    return (generation[1:-1] if is_quoted else generation).rpartition("</think>")[2]
