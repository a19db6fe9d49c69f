"""Digests of weight files. They follow the contents alone, and a large file is read once."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from mage_pl.core.errors import RunError
from mage_pl.files import atomic

_LARGE = 2**26  # bytes
_SHA256 = re.compile("[0-9a-f]{64}")


def of_texts(texts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()


def of_files(paths: Sequence[Path]) -> str:
    with ThreadPoolExecutor(8) as threads:
        return of_texts(threads.map(_of_file, paths))


def _of_file(path: Path) -> str:
    path = path.resolve()
    if path.parent.name == "blobs" and _SHA256.fullmatch(path.name):
        return path.name  # the hub's cache names a file by this very digest
    now = path.stat()
    if now.st_size < _LARGE:
        return _read(path)
    # Every write moves a file's ctime, and no program can set that back.
    state = path, now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns
    note = atomic.cache_folder() / "digests" / of_texts(map(str, state))
    with suppress(OSError, ValueError):
        if _SHA256.fullmatch(known := note.read_text()):
            return known
    digest = _read(path)
    with suppress(RunError):  # the cache may be read-only
        atomic.write_text(note, digest)
    return digest


def _read(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
