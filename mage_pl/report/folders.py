"""Finds the runs in and below a folder."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mage_pl.config import layers
from mage_pl.core.errors import ConfigError

_MARKS = "events.out.tfevents.*", "tensorboard", "lightning_logs", "rollouts/*.jsonl"
_RESULTS = re.compile(rb'\s*\{.*"panels":\s*\{', re.S)
_HEAD_BYTES = 4096


def runs_in(folder: Path) -> list[Path]:
    """The folder itself if it is a run, and else those below it, by name."""
    if not folder.is_dir():
        raise ConfigError(f"{folder} is not a folder")
    if found := list(_walk(folder.resolve(), set())):
        return found
    if (folder / layers.RUN_FILE).is_file() or (folder / "test.json").is_file():
        return [folder.resolve()]  # its reader will say what is wrong with them
    raise ConfigError(
        f"{folder} holds no run: no config.yaml, test.json, events or rollouts, in it or below"
    )


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Links are followed, once each."""
    if folder in seen:
        return
    seen.add(folder)
    with suppress(PermissionError):
        if _is_run(folder):
            yield folder
            return
        inner = (p for p in folder.iterdir() if not p.name.startswith(".") and p.is_dir())
        for path in sorted(inner, key=_by_number):
            yield from _walk(path.resolve(), seen)


def _is_run(folder: Path) -> bool:
    """Other programs have a `config.yaml` too, and data sets a `test.json`."""
    return (
        _head(folder / layers.RUN_FILE).startswith(layers.RUN_HEADER.strip().encode())
        or bool(_RESULTS.match(_head(folder / "test.json")))
        or any(any(folder.glob(mark)) for mark in _MARKS)
    )


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _by_number(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)
