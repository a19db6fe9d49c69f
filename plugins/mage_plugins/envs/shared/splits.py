"""Divides the problems of a file or a folder of tables into splits that share none."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar, get_args

from mage_pl import Split
from mage_pl.support import derive
from mage_plugins.envs.shared.table import SUFFIXES

log = logging.getLogger(__name__)
_SPLITS: tuple[Split, ...] = get_args(Split)
_FILE_NAMES: dict[Split, str] = {
    "test": "test(s|ing|set|data)?",
    "train": "train|training",
    "validation": "validation|valid|val|dev",
}
_HELD_OUT, _NO_DATA = "eval|evaluation|heldout|holdout", "info|infos|metadata"


class Keyed(Protocol):
    @property
    def key(self) -> str:
        """Equal for problems that must lie in one split."""


P = TypeVar("P", bound=Keyed)


def key_of(text: str) -> str:
    return "".join(text.casefold().split())


def named_split(file: Path) -> Split | None:
    """The split that a word of the file's name gives."""
    return next((split for split, names in _FILE_NAMES.items() if _says(file, names)), None)


def split_called(name: str) -> Split:
    """For data that is named for no split, where none is named for training either."""
    return named_split(Path(name)) or ("test" if _says(Path(name), _HELD_OUT) else "train")


def warn_if_named_for_tests(only: Path) -> None:
    if named_split(only) == "test":
        log.warning(
            "%s is named for tests. As the only data it is split, and `fit` trains on most of it, "
            "which spends it as a benchmark. Beside a training file it would be kept whole.",
            only,
        )


def tables(path: Path, *, test_only: bool = False) -> list[Path]:
    """The files to read. Those named for no split count only if none is named for training."""
    if path.is_file():
        return [path]
    found = [file for file in sorted(path.glob("[!.]*")) if file.suffix.lower() in SUFFIXES]
    read = [file for file in found if named_split(file)]
    if not read or not (test_only or "train" in map(named_split, read)):
        read = [file for file in found if file in read or not _says(file, _NO_DATA)] or found
    if others := [file.name for file in found if file not in read]:
        log.warning("%s: not read, as named for no split: %s", path, ", ".join(others))
    return read


def divided(
    path: Path, files: Sequence[Path], read: Callable[[Path], Iterable[P]], share: float, seed: int
) -> dict[Split, list[P]]:
    """A file that is named for tests is all test, unless it is the only one."""
    homes = {file: split_called(file.name) for file in files}
    if len(files) == 1:
        warn_if_named_for_tests(files[0])
        homes = {files[0]: "train"}
    elif "train" not in homes.values():
        homes = {file: "test" if home == "test" else "train" for file, home in homes.items()}
    splits: dict[Split, list[P]] = {split: [] for split in _SPLITS}
    for file, home in homes.items():
        splits[home] += read(file)
    return with_held_out(path, splits, share, seed)


def with_held_out(
    source: object, splits: dict[Split, list[P]], share: float, seed: int
) -> dict[Split, list[P]]:
    """With no overlap, and empty splits filled from training's while a problem is left there."""
    _remove_overlap(source, splits)
    keys = sorted({problem.key for problem in splits["train"]}, key=lambda k: (derive(seed, k), k))
    count = max(round(share * len(keys)), 1)
    for split in reversed(_SPLITS):
        if not splits[split] and len(keys) > count:
            taken, keys = set(keys[:count]), keys[count:]
            splits[split] = [problem for problem in splits["train"] if problem.key in taken]
            splits["train"] = [problem for problem in splits["train"] if problem.key not in taken]
    return splits


def _remove_overlap(source: object, splits: dict[Split, list[P]]) -> None:
    taken: set[str] = set()
    for split in reversed(_SPLITS):
        kept = [problem for problem in splits[split] if problem.key not in taken]
        if lost := len(splits[split]) - len(kept):
            log.warning("%s: left %d problems out of %s, as they are held out", source, lost, split)
        splits[split] = kept
        taken |= {problem.key for problem in kept}


def _says(file: Path, names: str) -> bool:
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", file.stem)
    return any(re.fullmatch(names, word, re.IGNORECASE) for word in words)
