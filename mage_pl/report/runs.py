"""Reads runs' folders, and sorts them into arms: runs that differ only in their seeds."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import getitem
from pathlib import Path
from statistics import fmean
from typing import Any

from mage_pl.config import interpolation, layers, sections
from mage_pl.config.comparing import differences
from mage_pl.core.errors import ConfigError
from mage_pl.files import documents, migrations
from mage_pl.files.text import read_text
from mage_pl.report.curves import Curve, read_curves
from mage_pl.report.folders import runs_in

Entry = dict[str, Any]  # a panel of `test.json`, or its part for one opponent
_SEEDS = "seed_everything", "model.policy.scratch.seed"
_SEED_SUFFIX = re.compile(r"-\d{8}-\d{6}(-\d+)?$|(^|[-_ .=])(s|seed)?[-_=]?\d+$")


@dataclass
class Run:
    """Any of a folder's files may be missing. Reading them runs no plugin and opens no model."""

    folder: Path

    @cached_property
    def tree(self) -> interpolation.Tree:
        path = self.folder / layers.RUN_FILE
        if not path.is_file():
            return {}
        return layers.stack([sections.defaults(), layers.settings(documents.read(path), path)])

    def setting(self, key: str) -> Any:
        return dig(self.tree, *key.split("."))

    @property
    def seeds(self) -> tuple[str, ...]:
        return tuple(str(self.setting(key)) for key in _SEEDS)

    @cached_property
    def results(self) -> dict[str, Any]:
        path = self.folder / "test.json"
        if not path.is_file():
            return {"panels": {}}
        with reading(path):
            results = migrations.migrated("results", json.loads(read_text(path)), path)
            for panel in results["panels"].values():
                float(panel["episodes"][-1]["reward"]["mean"])
        return results

    @cached_property
    def curves(self) -> dict[str, Curve]:
        return read_curves(self.folder)

    @cached_property
    def rollouts(self) -> Path | None:
        """The newest file."""
        return max(self.folder.glob("rollouts/*.jsonl"), default=None)


@dataclass(frozen=True)
class Figure:
    """Of one run, a mean with its 95% interval. Of several, their mean with their range."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, entries: Sequence[Entry], *keys: str | int) -> "Figure | None":
        """From the entries that hold, under `keys`, a number or a mean with its bounds."""
        found = [value for entry in entries if (value := dig(entry, *keys)) is not None]
        found = [f if isinstance(f, dict) else {"mean": f} for f in found]
        if not (means := [float(f["mean"]) for f in found if f["mean"] is not None]):
            return None
        if len(found) == 1 and found[0].get("low") is not None:
            return cls(means[0], found[0]["low"], found[0]["high"])
        return cls(fmean(means), min(means), max(means))


@dataclass
class Arm:
    runs: list[Run]
    name: str = ""

    @property
    def env(self) -> str:
        return str(self.runs[0].setting("data.env.name"))

    def label(self, run: Run) -> str:
        return self.name if len(self.runs) == 1 else f"{self.name}, {run.folder.name}"

    def entries(self, panel: str) -> list[Entry]:
        return [run.results["panels"][panel] for run in self.runs if panel in run.results["panels"]]

    def curves(self, tag: str) -> list[Curve]:
        return [run.curves[tag] for run in self.runs if tag in run.curves]


def dig(value: Any, *keys: str | int) -> Any:
    """`None` where a key is missing."""
    with suppress(LookupError, TypeError):
        return reduce(getitem, keys, value)


def read_arms(folders: Sequence[Path]) -> list[Arm]:
    arms: list[Arm] = []
    for run in map(Run, dict.fromkeys(run for folder in folders for run in runs_in(folder))):
        known = (arm for arm in arms if run.tree and arm.runs[0].tree)
        if arm := next((arm for arm in known if not differing_keys([arm.runs[0], run])), None):
            arm.runs.append(run)
        else:
            arms.append(Arm([run]))
    stems = Counter(_stem(arm) for arm in arms)
    for arm in arms:
        first = arm.runs[0].folder
        arm.name = _stem(arm) if stems[_stem(arm)] == 1 else f"{first.parent.name}/{first.name}"
    names = Counter(arm.name for arm in arms)
    for number, arm in enumerate(arms, 1):
        arm.name += f" ({number})" if names[arm.name] > 1 else ""
    return arms


def differing_keys(runs: Sequence[Run]) -> list[str]:
    """Of the runs that have a config."""
    trees = [run.tree for run in runs if run.tree]
    found = (differences(trees[0], tree, apart_from=_SEEDS) for tree in trees)
    return sorted({key for each in found for key, _, _ in each})


def panel_names(arms: Sequence[Arm]) -> list[str]:
    names = dict.fromkeys(
        name for arm in arms for run in arm.runs for name in run.results["panels"]
    )
    return sorted(names, key=lambda name: name != "in_domain")


def rewards(entries: Sequence[Entry], rows: str = "episodes") -> list[Figure]:
    """By episode, with memory or under the control that `rows` names."""
    figures: list[Figure] = []
    while figure := Figure.of(entries, rows, len(figures), "reward"):
        figures.append(figure)
    return figures


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ConfigError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ConfigError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def _stem(arm: Arm) -> str:
    """What the folders' names share, less their seeds or times."""
    first, *others = (run.folder for run in arm.runs)
    if not others:
        return f"{first.parent.name}/{first.name}" if first.name.isdigit() else first.name
    stems = {_SEED_SUFFIX.sub("", folder.name) for folder in (first, *others)}
    if len(stems) > 1:
        return f"{first.name} and {len(others)} more"
    return stems.pop() or first.parent.name
