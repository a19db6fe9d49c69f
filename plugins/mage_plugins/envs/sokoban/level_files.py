"""Reads Sokoban levels from Boxoban and XSB files."""

import io
import logging
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from mage_pl import ConfigError, Split
from mage_pl.support import read_text
from mage_plugins.envs.shared.levels import split_of
from mage_plugins.envs.shared.splits import named_split, warn_if_named_for_tests
from mage_plugins.envs.shared.unusable import Unusable
from mage_plugins.envs.sokoban.rooms import MAX_SIDE, Level, Room, reach

log = logging.getLogger(__name__)
_SUFFIXES = (".txt", ".xsb", ".sok")
_SPLITS: tuple[Split, ...] = ("train", "validation", "test")
_FOLDERS: dict[str, Split] = {
    "valid": "validation",
    "tests": "test",
    **{split: split for split in _SPLITS},
}
_SYMBOLS = "#@+$*. -_"
_FOREIGN = re.compile(r"[^#@+$*. \-_0-9|()]")
_ROW_START = re.compile(r" *#[#. _-]*+[@+$*][@+$*. _-]*+#")
_LONGEST_LINE = MAX_SIDE * (MAX_SIDE + 1)
_TOO_LARGE = f"a level may have at most {MAX_SIDE} rows and columns"
_COMMENT = re.compile(r"(?im)^comment: *\n(?:(?!comment).*\n)*comment[-_]end:")
_INDENT = re.compile(r"^[ \t]+")
_RUN = re.compile(r"([0-9]+)([^0-9()])")
_GROUP = re.compile(r"([0-9]*)\(([^()]*)\)")
_OPEN, _PLAYERS, _BOXES, _TARGETS = (
    str.maketrans({symbol: str(int(symbol in kind)) for symbol in _SYMBOLS})
    for kind in ("@+$*. -_", "@+", "$*", "+*.")
)


@lru_cache(4)
def read_levels(path: Path) -> dict[Split, list[Level]]:
    """The levels of a file, or of all files under a folder, by split."""
    if not path.exists():
        raise ConfigError(
            f"there is no {path}; `path` must name a Boxoban or XSB file, or a folder of them, "
            "such as a clone of github.com/google-deepmind/boxoban-levels"
        )
    files = [path]
    if path.is_dir():
        found = sorted(path.rglob("*"))
        files = [f for f in found if f.suffix.lower() in _SUFFIXES and f.is_file()]
    homes: dict[Level, Split] = {}
    sources: set[Path] = set()
    count, unusable = 0, Unusable("levels")
    for file in (file for file in files if file == path or not file.name.startswith(".")):
        folders = [name.lower() for name in file.relative_to(path).parts[:-1]]
        named = next((_FOLDERS[name] for name in reversed(folders) if name in _FOLDERS), None)
        if named_split(file) == "test":
            named = "test"
        for level in _levels(file, unusable):
            sources.add(file)
            split, count = named or _hashed(level), count + 1
            homes[level] = max(split, homes.get(level, split), key=_SPLITS.index)
    unusable.settle(count)
    if not homes:
        looked = f" in any {', '.join(_SUFFIXES)} file" if path.is_dir() else ""
        raise ConfigError(f"{path} holds no Sokoban level{looked}; rows must look like '#@ $.#'")
    if count > len(homes):
        log.warning("%s repeats %d levels. Each counts once.", path, count - len(homes))
    if len(sources) == 1 and set(homes.values()) == {"test"}:
        warn_if_named_for_tests(*sources)
        homes = {level: _hashed(level) for level in homes}
    return _filled(homes)


def _hashed(level: Level) -> Split:
    return split_of(*level.room)


def _filled(homes: dict[Level, Split]) -> dict[Split, list[Level]]:
    """A split with no levels takes its share from the first that has any, but never from test."""
    present = set(homes.values())
    donor = min(present - {"test"}, key=_SPLITS.index, default=None)
    splits: dict[Split, list[Level]] = {split: [] for split in _SPLITS}
    for level, home in homes.items():
        moves = home == donor and _hashed(level) not in present
        splits[_hashed(level) if moves else home].append(level)
    return splits


def _levels(file: Path, unusable: Unusable) -> Iterator[Level]:
    rows: list[str] = []
    text = _COMMENT.sub(lambda block: "\n" * block[0].count("\n"), read_text(file))
    first, fault = 0, ""
    for number, whole in _numbered(text):
        line = whole.partition(";")[0].rstrip().replace("\xa0", " ")
        line = _INDENT.sub(lambda indent: indent[0].expandtabs(), line)
        try:
            if _is_row(line, within_level=bool(rows or fault)):
                first = first if rows else number
                if len(rows) <= MAX_SIDE and not fault:
                    rows += _expanded(line)
                continue
        except ValueError as error:
            fault = fault or f"line {number}: {error}"
            continue
        if fault:
            unusable.add(f"{file}, {fault}")
        elif len(rows) > 1 or any(row.strip("#- _") for row in rows):  # else a line between titles
            try:
                yield _level(rows)
            except ValueError as error:
                unusable.add(f"{file}, line {first}: the level {error}")
        rows, fault = [], ""


def _numbered(text: str) -> Iterator[tuple[int, str]]:
    """The lines, then a blank one. Where every other line is blank, those end no level."""
    used = {n % 2 for n, line in enumerate(io.StringIO(text), 1) if not line.isspace()}
    used = {0, 1} if "|" in text else used  # a line may then be a whole level
    yield from ((n, line) for n, line in enumerate(io.StringIO(text), 1) if n % 2 in used)
    yield 0, ""


def _is_row(line: str, *, within_level: bool) -> bool:
    if "#" not in line:
        return False
    foreign = _FOREIGN.search(line)
    if not foreign and not line[-1].isdigit():  # as the title "#12" does
        return True
    if _ROW_START.match(line) or (within_level and line.lstrip()[0] == "#" == line[-1]):
        symbol = foreign[0] if foreign else line[-1]
        raise ValueError(f"{symbol!r} is not one of the symbols {_SYMBOLS!r}")
    return False


def _expanded(line: str) -> list[str]:
    """The rows of a line, in which `3#` is `###`, `2(#-)` is `#-#-`, and `|` ends a row."""
    while len(line) <= _LONGEST_LINE and line.strip(_SYMBOLS + "|"):
        line, runs = _RUN.subn(_repeated, line)
        line, groups = _GROUP.subn(_repeated, line)
        if not runs + groups:
            raise ValueError("a count or a bracket is left over in this row")
    if len(line) > _LONGEST_LINE:
        raise ValueError(_TOO_LARGE)
    return line.rstrip("|").split("|")


def _repeated(run: re.Match[str]) -> str:
    if len(run[1]) > 2:
        raise ValueError(_TOO_LARGE)
    return run[2] * int(run[1] or 1)


def _level(rows: list[str]) -> Level:
    rows = [row.rstrip(" -_") for row in rows]
    margin = min(len(row) - len(row.lstrip(" -_")) for row in rows)
    columns = max(map(len, rows)) - margin
    if max(len(rows), columns) > MAX_SIDE:
        raise ValueError(f"has more than {MAX_SIDE} rows or columns")
    backwards = "".join(row[margin:].ljust(columns) for row in rows)[::-1] or " "
    free, players, boxes, targets = (
        int(backwards.translate(kind), 2) for kind in (_OPEN, _PLAYERS, _BOXES, _TARGETS)
    )
    if players.bit_count() != 1:
        raise ValueError(f"needs one player (@ or +), and has {players.bit_count()}")
    if boxes.bit_count() != targets.bit_count():
        raise ValueError(f"has {boxes.bit_count()} boxes and {targets.bit_count()} targets")
    if boxes == targets:
        raise ValueError("has no box that is off its target")
    player = players.bit_length() - 1
    floor = reach(player, free, columns)
    if floor & ~_inside(len(rows), columns):
        raise ValueError("is not closed in by walls, or has a blank line in it")
    if (boxes ^ targets) & ~floor:
        raise ValueError("has a box or a target that is walled off from the player")
    return Level(Room(len(rows), columns, floor, targets & floor), player, boxes & floor)


@lru_cache(256)
def _inside(rows: int, columns: int) -> int:
    return sum(1 << r * columns + c for r in range(1, rows - 1) for c in range(1, columns - 1))
