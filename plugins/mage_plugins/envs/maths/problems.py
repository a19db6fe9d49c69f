"""Reads math problems from tables, and divides them into splits."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import get_args

from mage_pl import ConfigError, Split
from mage_pl.support import derive, last_boxed, unknown
from mage_plugins.envs.maths.answers import MAX_ANSWER_CHARACTERS, after_hashes
from mage_plugins.envs.shared.table import SUFFIXES, Row, plain_name, read_table

log = logging.getLogger(__name__)
_SPLITS: tuple[Split, ...] = get_args(Split)
_FILE_NAMES: dict[Split, str] = {
    "train": "train|training",
    "validation": "validation|valid|val|dev",
    "test": "test",
}
_USUAL_COLUMNS = {
    "problem": ("problem", "question"),
    "answer": ("answer", "final_answer", "expected_answer"),
    "solution": ("generation", "solution"),
}


@dataclass(frozen=True)
class Problem:
    text: str
    answer: str
    solution: str

    @property
    def key(self) -> str:
        """Equal for duplicates."""
        return "".join(self.text.casefold().split())


Columns = tuple[str | None, ...]  # for each role, the name that the user gave, if any
Splits = dict[Split, list[Problem]]


def load(path: Path, columns: Columns, held_out: float, seed: int, test_only: bool) -> Splits:
    """Each split's problems. No problem, nor any duplicate of it, is in two."""
    files = {file: _read(file, columns, file.stat().st_mtime_ns) for file in _files(path)}
    everything = [problem for problems in files.values() for problem in problems]
    splits: Splits = {split: [] for split in _SPLITS}
    if test_only:
        return splits | {"test": everything}
    if path.is_dir() and any(_split_of(file) == "train" for file in files):
        for file, problems in files.items():
            splits[_split_of(file) or "train"] += problems
        _remove_overlap(path, splits)
    else:
        splits["train"] = everything
    _hold_out(splits, held_out, seed)
    return splits


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    tables = [file for file in sorted(path.glob("[!.]*")) if file.suffix.lower() in SUFFIXES]
    if not tables:
        raise ConfigError(
            f"no math problems at {path}. Put a JSON Lines, JSON, CSV or Parquet file there, or a "
            "folder of such files named train, validation and test, or set data.env.path. "
            "GSM8K's files are in github.com/openai/grade-school-math; "
            "docs/reference/math.md lists others"
        )
    named = [file for file in tables if _split_of(file)]
    if named and (others := [file.name for file in tables if file not in named]):
        log.warning("%s: not read, as named for no split: %s", path, ", ".join(others))
    return named or tables


def _split_of(file: Path) -> Split | None:
    words = re.findall("[a-z]+", file.stem.lower())
    found = (s for s, names in _FILE_NAMES.items() if set(words) & set(names.split("|")))
    return next(found, None)


def _remove_overlap(path: Path, splits: Splits) -> None:
    taken: set[str] = set()
    for split in reversed(_SPLITS):
        kept = [problem for problem in splits[split] if problem.key not in taken]
        if lost := len(splits[split]) - len(kept):
            log.warning("%s: left %d problems out of %s, as they are held out", path, lost, split)
        splits[split] = kept
        taken |= {problem.key for problem in kept}


def _hold_out(splits: Splits, share: float, seed: int) -> None:
    """Fill the empty splits from training's, as long as a problem is left to train on."""
    keys = sorted({problem.key for problem in splits["train"]}, key=lambda k: (derive(seed, k), k))
    count = max(round(share * len(keys)), 1)
    for split in reversed(_SPLITS):
        if not splits[split] and len(keys) > count:
            taken, keys = set(keys[:count]), keys[count:]
            splits[split] = [problem for problem in splits["train"] if problem.key in taken]
            splits["train"] = [problem for problem in splits["train"] if problem.key not in taken]


@lru_cache(maxsize=64)
def _read(file: Path, columns: Columns, modified: int) -> Sequence[Problem]:
    rows = read_table(
        file, [*chain(*_USUAL_COLUMNS.values()), *map(plain_name, filter(None, columns))]
    )
    problems = [_problem(row, columns) for row in rows]
    if lost := [row.place for row, problem in zip(rows, problems, strict=True) if not problem]:
        message = "Left out %d of %d rows, whose `generation` lacks the answer; the first is %s"
        log.warning(message, len(lost), len(rows), lost[0])
    return [problem for problem in problems if problem]


def _problem(row: Row, columns: Columns) -> Problem | None:
    """`None` for a row that QuestA drops."""
    found = {}
    for (role, usual), given in zip(_USUAL_COLUMNS.items(), columns, strict=True):
        names = [plain_name(given)] if given else usual
        found[role] = next((name for name in names if name in row.cells), None)
        if given and not found[role]:
            raise ConfigError(f"{row.place}: {unknown('column', given, row.cells)}")
    text, answer, solution = (row.text(name) if name else "" for name in found.values())
    is_generated = found["solution"] == "generation"
    solution = _after_thinking(solution) if is_generated else solution.strip()
    if not found["answer"]:
        answer = last_boxed(solution) or after_hashes(solution) or ""
    elif (last := after_hashes(answer)) is not None:
        answer, solution = last, solution or answer.strip()
    elif row.decimal_comma and re.fullmatch(r"-?\d+,(?!\d{3}$)\d+|-?0,\d+", answer):
        raise ConfigError(
            f"{row.place}: the answer {answer} may be a number or a list; "
            f"write {answer.replace(',', '.')} or {answer.replace(',', ', ')}"
        )
    problem = Problem(text.strip(), answer.strip(), solution)
    for role, value in ("problem", problem.text), ("answer", problem.answer):
        if not value and found[role]:
            raise ConfigError(f"{row.place}: the {role} is empty")
        if not value:
            raise ConfigError(
                f"{row.place}: no column holds the {role}; "
                f"set data.env.{role}_column to one of: {', '.join(row.cells)}"
            )
    if len(problem.answer) > MAX_ANSWER_CHARACTERS:
        raise ConfigError(
            f"{row.place}: the answer has over {MAX_ANSWER_CHARACTERS} characters; "
            "a worked solution belongs in a column of its own"
        )
    if re.search("[\b\f]", answer):
        raise ConfigError(f"{row.place}: JSON needs two backslashes, as in \\\\frac{{1}}{{2}}")
    return None if is_generated and problem.answer not in solution else problem


def _after_thinking(generation: str) -> str:
    is_quoted = len(generation) > 1 and generation[0] == generation[-1] == '"'
    return (generation[1:-1] if is_quoted else generation).rpartition("</think>")[2]
