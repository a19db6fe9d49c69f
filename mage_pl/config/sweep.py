"""A sweep's file: its arms and seeds, and what its table shows."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mage_pl.config import schema
from mage_pl.config.interpolation import Tree
from mage_pl.core.errors import ConfigError, unknown
from mage_pl.files import documents
from mage_pl.files.text import user_path

MAX_RUNS = 10_000
Layer = dict[str, Any] | str | None  # settings, or the name of a config
_FOLDER_NAME = re.compile(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]{0,59}")


@dataclass(frozen=True)
class Sweep:
    """Each run stacks `config`, its arm, and `overrides`.

    Attributes:
        columns: For each heading, a dotted path below `panels` in `test.json`.
        curve: The TensorBoard tag that is plotted.
        reach: Also count the training episodes until the curve is first at this level.
        plots: For each title, the arms that are drawn together; by default, all.
    """

    seeds: list[int]
    arms: dict[str, Layer]
    config: Layer = None
    overrides: Layer = None
    columns: dict[str, str] = field(default_factory=dict)
    curve: str = "val_reward/last_episode"
    reach: float | None = None
    plots: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key, values in (("seeds", self.seeds), ("arms", [a.casefold() for a in self.arms])):
            if not values:
                raise ConfigError(f"{key} must not be empty")
            if (most := Counter[object](values).most_common(1)[0])[1] > 1:
                raise ConfigError(f"{key} holds {most[0]!r} twice")
        if not all(0 <= seed < 2**32 for seed in self.seeds):
            raise ConfigError(f"seeds must be from 0 to {2**32 - 1}")
        if len(self.seeds) * len(self.arms) > MAX_RUNS:
            raise ConfigError(f"seeds times arms must be at most {MAX_RUNS:,}")
        for arm in (arm for arm in self.arms if not _FOLDER_NAME.fullmatch(arm)):
            raise ConfigError(
                f"arms name folders, and {arm!r} cannot: "
                "use up to 60 characters, with no slash and no leading dot"
            )
        for arm in (arm for arms in self.plots.values() for arm in arms if arm not in self.arms):
            raise ConfigError(f"plots has an {unknown('arm', arm, self.arms)}")

    @classmethod
    def read(cls, path: Path) -> "Sweep":
        document = documents.read(path)
        if not isinstance(document.value, dict):
            raise ConfigError(f"{path} must hold a mapping, with `seeds` and `arms`")
        try:
            with documents.locating([document.places]):
                for key in (key for key in ("seeds", "arms") if key not in document.value):
                    raise ConfigError(f"a sweep needs `{key}`")
                sweep: Sweep = schema.read_object(cls, document.value, "")[0]
        except ConfigError as error:
            raise ConfigError(
                str(error) if str(path) in str(error) else f"{path}: {error}"
            ) from error
        return sweep

    def layers(self, arm: str, home: Path) -> list[Tree]:
        """With the files that they name found from `home`, the folder of the sweep's file."""
        given = (self.config, self.arms[arm], self.overrides)
        trees = [{"extends": layer} if isinstance(layer, str) else layer or {} for layer in given]
        keys = {"extends", "plugins"}
        return [tree | {k: _found(tree[k], home) for k in keys & tree.keys()} for tree in trees]


def run_folder(root: Path, arm: str, seed: int) -> Path:
    return root / arm / str(seed)


def _found(names: Any, home: Path) -> Any:
    """A name that is no file there may be a shipped config's."""
    if isinstance(names, list):
        return [_found(name, home) for name in names]
    if isinstance(names, str) and "${" not in names:
        path = home / user_path(names)
        return str(path) if path.is_file() or path.suffix == ".py" else names
    return names
