"""Writes files so that a crash never tears one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from mage_pl.core.errors import RunError

_PARTIAL = ".mage-partial"


def cache_folder() -> Path:
    """Where what can be computed again is kept between runs."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "mage-pl"
    return Path(os.environ.get("MAGE_CACHE") or usual).expanduser()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, sync, and rename: a reader finds the old file or the new, whole."""
    with _beside(path) as partial, partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `path` only if that succeeds."""
    with _beside(path) as partial:
        _remove(partial)
        partial.mkdir()
        yield partial


def remove_partial(folder: Path) -> None:
    """Remove what a killed writer left."""
    for partial in folder.glob(f".*{_PARTIAL}"):
        _remove(partial)


@contextmanager
def _beside(path: Path) -> Iterator[Path]:
    partial = path.with_name(f".{path.name}{_PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            _remove(partial)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}") from error


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
