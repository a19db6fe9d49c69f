"""A study's file: its arms and seeds, and what its table shows."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

HOME = Path(__file__).parent
Layer = dict[str, Any]


@dataclass(frozen=True)
class Study:
    """Each run stacks `config`, its arm, and `overrides`.

    Attributes:
        columns: For each heading, a dotted path below `panels` in `test.json`.
        curve: The TensorBoard tag that is plotted.
        reach: Also count the training episodes until the curve is first at this level.
        plots: For each title, the arms that are drawn together; by default, all.
    """

    root: Path
    seeds: list[int]
    arms: dict[str, Layer]
    columns: dict[str, str]
    config: Layer = field(default_factory=dict)
    overrides: Layer = field(default_factory=dict)
    curve: str = "val_reward/last_episode"
    reach: float | None = None
    plots: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, name: str, root: Path) -> "Study":
        path = Path(name) if name.endswith(".yaml") else HOME / f"{name}.yaml"
        return cls(root / path.stem, **yaml.safe_load(path.read_text()))

    def folder(self, arm: str, seed: int) -> Path:
        return self.root / arm / str(seed)

    def unfinished(self) -> list[tuple[str, int]]:
        runs = ((arm, seed) for seed in self.seeds for arm in self.arms)
        return [run for run in runs if not (self.folder(*run) / "test.json").exists()]
