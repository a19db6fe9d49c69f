"""What a checkpoint records of how its run began: the data, and a script's settings."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Protocol, get_origin, get_type_hints, runtime_checkable

from mage_pl.config import registry, schema
from mage_pl.config.secrecy import WITHHELD
from mage_pl.config.sections import DataConfig, ModelConfig
from mage_pl.config.trees import Tree
from mage_pl.core.environment import Player
from mage_pl.core.errors import ConfigError
from mage_pl.core.plugins import KINDS
from mage_pl.model import digests

# In a folder of data, these change without changing it.
_NO_DATA = {".md", ".py", ".pyc", ".yaml", ".yml", ".html", ".log", ".ckpt", ".lock"}
_CUTS = "held_out", "split_seed", "test_only"  # the fields that cut files into splits
_OF_A_RUN = {"last.ckpt", "best.ckpt", ".lock"}


@runtime_checkable
class HoldsRows(Protocol):
    """An environment that may be given its data from Python, in place of a path."""

    def rows_digest(self) -> str: ...


def of_data(data: DataConfig) -> dict[str, str]:
    """Digests of what each `path` names, by its number and the kind of file."""
    rows = data.env.rows_digest() if isinstance(data.env, HoldsRows) else ""
    found = {"rows": rows} if rows else {}
    for number, (path, fields) in enumerate(_sources([data.env, data.curriculum])):
        cuts = [repr(fields.get(name)) for name in _CUTS]
        cuts += filter(None, [fields.get("pack_column")])
        kinds = defaultdict(list)
        for file in _files(path) if path.is_dir() else filter(Path.is_file, [path]):
            kinds[file.suffix.lower()].append(file)
        for suffix, files in kinds.items():
            names = [file.relative_to(path).as_posix() for file in files]
            found[f"{number}{suffix}"] = digests.of_texts([*cuts, *names, digests.of_files(files)])
    return found


def require_data(recorded: dict[str, str], data: DataConfig) -> None:
    """Splits are cut from the files: with others, what was trained on could pass for a test."""
    now = of_data(data) if recorded else {}
    if now and not recorded.items() <= now.items():
        places = ", ".join(str(path) for path, _ in _sources([data.env, data.curriculum]))
        raise ConfigError(
            f"the data in {places or '`rows`'} differs from what the run began with, or is split "
            "otherwise. Put that back; or test on other data in a panel of data.panels, or train "
            "on it from --ckpt_path in a new folder"
        )


def of_script(config: ModelConfig) -> Tree:
    """The section `model`. What a script gave a plugin is withheld if it could be a secret."""
    parts = {name: part for name, part in vars(config).items() if name not in ("policy", "loss")}
    stored = {
        name: _of_plugin(part) if isinstance(part, tuple(KINDS)) else schema.to_plain(part)
        for name, part in parts.items()
    }
    return stored | {
        "loss": schema.to_plain(vars(config.loss) | {"policy": _of_plugin(config.loss.policy)})
    }


def _of_plugin(plugin: Any) -> Any:
    try:
        hints, stored = get_type_hints(type(plugin)), {"name": registry.name_of(plugin)}
        for name, default in schema.defaults(type(plugin)).items():
            value = schema.to_plain(getattr(plugin, name))
            harmless = isinstance(value, int | float | None) or get_origin(hints[name]) is Literal
            stored[name] = value if harmless or value == default else WITHHELD
    except (TypeError, ValueError, NameError, AttributeError):  # no config could describe it
        return WITHHELD
    return stored


def _sources(value: Any) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each `path`, with the fields beside it."""
    if dataclasses.is_dataclass(value) and not isinstance(value, Player | type):
        value = {
            field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)
        }
    if isinstance(value, dict):
        if isinstance(path := value.get("path"), str | os.PathLike) and path:
            yield Path(os.path.expanduser(path)), value
        value = [item for key, item in value.items() if key != "player"]
    for item in value if isinstance(value, list | tuple) else ():
        yield from _sources(item)


def _files(folder: Path) -> Iterator[Path]:
    for root, folders, names in os.walk(folder, followlinks=True):
        if _OF_A_RUN.intersection(names):
            folders[:], names = [], []
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files = (Path(root, name) for name in sorted(names) if not name.startswith("."))
        yield from (file for file in files if file.suffix not in _NO_DATA and file.is_file())
