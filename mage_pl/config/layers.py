"""Stacks config files and flags into one tree."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from mage_pl.config import paths, registry
from mage_pl.config.interpolation import literal, resolve
from mage_pl.config.trees import Tree
from mage_pl.core.errors import ConfigError, SettingError, unknown
from mage_pl.core.plugins import KINDS
from mage_pl.files import documents, migrations
from mage_pl.files.documents import Document, Places
from mage_pl.files.limits import MAX_DEPTH
from mage_pl.files.text import user_path

RUN_FILE = "config.yaml"
RUN_HEADER = "# Written by `mage fit`: the resolved config of this run.\n"
MAX_FILES = 100

# Where a plugin is chosen. Choosing another forgets the fields that were set for the one before.
_PLUGIN_KEY = re.compile(
    "|".join(
        [r"data\.panels\.[^.]+\.(env|population)", *filter(None, (k.key for k in KINDS.values()))]
    )
)
# Trainer flags that append, or reach into a class, follow LightningCLI's own rules.
_LIGHTNING_FLAG = re.compile(r"trainer\.\w+[+.].*")
_TEXT_FLAG = re.compile(
    r"ckpt_path|trainer\.default_root_dir|model\.policy\.name|.+\.(path|adapter|demonstrations)"
)
_PROSE_FLAG = re.compile(r"model\.rollout\.prompts\.\w+")  # where `${` still interpolates


@dataclass
class CommandLine:
    """The layers that a command line names, in order, and what it leaves to LightningCLI.

    `plugins` holds the files that `--plugin` and each layer's `plugins` named. They have been run.
    `places` is for `documents.locating`.
    """

    layers: list[Tree] = field(default_factory=list)
    places: list[Places] = field(default_factory=list)
    plugins: list[str] = field(default_factory=list)
    lightning_flags: list[str] = field(default_factory=list)
    first_config: str | None = None
    print_config: bool = False


def read_command_line(args: Sequence[str]) -> CommandLine:
    """Files stack in their order, and flags override them wherever they stand."""
    line, flags, words = CommandLine(), [], iter(args)
    placeless: Places = {}
    for word in words:
        key, equals, text = ("--config" if word == "-c" else word)[2:].partition("=")
        if word != "-c" and not word.startswith("--"):
            raise ConfigError(f"unexpected argument '{word}'; settings are given as --key value")
        if key == "print_config":
            line.print_config = True
            continue
        if not equals and ((text := next(words, "--")).startswith("--")):
            raise ConfigError(f"{word} needs a value")
        if key == "config":
            line.layers += load(text, line.places)
            line.first_config = line.first_config or Path(text).stem
        elif key == "plugin":
            flags.append({"plugins": [literal(text)]})
        elif _LIGHTNING_FLAG.fullmatch(key):
            line.lightning_flags.append(f"--{key}={text}")
        else:
            flags.append(_flag(key, text))
            placeless |= dict.fromkeys(documents.outwards(key), "")
    line.layers += flags
    line.places.append(placeless)
    named = [path for layer in line.layers for path in _take_plugin_files(layer, Path())]
    line.plugins = list(dict.fromkeys(str(registry.add_file(path)) for path in named))
    return line


def shipped() -> dict[str, Path]:
    root = Path(str(files("mage_pl.configs")))
    return {p.relative_to(root).with_suffix("").as_posix(): p for p in root.rglob("*.yaml")}


def load(
    name: str, places: list[Places] | None = None, _within: tuple[Path, ...] = ()
) -> list[Tree]:
    """The layers of a file or a shipped config: what it `extends`, then itself.

    The places of each layer's keys are added to `places`.
    """
    places = [] if places is None else places
    path = _find(name, _within[-1].parent if _within else Path())
    if path in _within:
        raise ConfigError(f"{path} extends itself")
    if len(places) + len(_within) >= MAX_FILES:
        raise ConfigError(f"{path}: a config may stack at most {MAX_FILES} files")
    document = documents.read(path)
    tree = settings(document, path)
    is_of_a_run = document.text.startswith(RUN_HEADER) and path.name == RUN_FILE
    if is_of_a_run and any(path.parent.glob("*.ckpt")):
        # The run may have been moved or copied since, alone or with its project.
        tree = paths.moved(tree, tree.get("trainer", {}).get("default_root_dir"), path.parent)
        tree = stack([tree, {"trainer": {"default_root_dir": literal(str(path.parent))}}])
    elif not is_of_a_run:
        tree = paths.anchored(tree, path.parent, literal)
    layers: list[Tree] = []
    with documents.locating([document.places]):
        if plugins := _take_plugin_files(tree, path.parent):
            tree["plugins"] = literal(plugins)
        parents = tree.pop("extends", None) or []
        for parent in parents if isinstance(parents, list) else [parents]:
            layers += load(str(parent), places, (*_within, path))
    places.append(document.places)
    return [*layers, tree]


def settings(document: Document, path: Path) -> Tree:
    tree = {} if document.value is None else document.value
    if not isinstance(tree, dict):
        raise ConfigError(f"{path} must hold a mapping of settings")
    return migrations.migrated("config", tree, path)


def stack(layers: Sequence[Tree]) -> Tree:
    """Later layers win. Mappings merge; lists and all else are replaced."""
    tree: Tree = {}
    for layer in layers:
        tree = _merge(tree, layer, "")
    return tree


def dump(tree: Tree) -> str:
    """Of a tree in which `${` is escaped, but for interpolations that are to stay."""
    return OmegaConf.to_yaml(OmegaConf.create(tree))


def _find(name: str, folder: Path) -> Path:
    path = user_path(folder / user_path(name))
    if path.exists() and not path.is_dir():
        return path.absolute() if path.is_fifo() else path.resolve()
    known = shipped()
    if found := known.get(name.lower().removesuffix(".yaml")):
        return found
    if Path(name).suffix or path.is_dir():
        raise SettingError("extends", f"the config file {path} does not exist")
    raise SettingError("extends", str(unknown("config", name, known)))


def _take_plugin_files(layer: Tree, folder: Path) -> list[str]:
    """Remove a layer's `plugins`, and give them as absolute paths."""
    given = layer.pop("plugins", None)
    if given is None:
        return []
    named = resolve({"plugins": given if isinstance(given, list) else [given]})["plugins"]
    if not all(isinstance(path, str) for path in named):
        raise SettingError("plugins", f"plugins must be a list of Python files, got {given!r}")
    return [str((folder / user_path(path)).absolute()) for path in named]


def _flag(key: str, text: str) -> Tree:
    value = literal(text)
    if key.count(".") > MAX_DEPTH:
        raise ConfigError(f"--{key[:80]} is nested more than {MAX_DEPTH} deep")
    if _PROSE_FLAG.fullmatch(key) and text != "null":
        value = text
    elif not _TEXT_FLAG.fullmatch(key) or text == "null":
        try:
            value = documents.read_value(text)
        except ConfigError as error:
            raise ConfigError(f"--{key}: {error}") from error
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def _merge(old: Any, new: Any, key: str) -> Any:
    is_plugin = _PLUGIN_KEY.fullmatch(key)
    if is_plugin and isinstance(new, str) and "${" not in new:
        new = {"name": new}
    if not isinstance(new, dict):
        return new
    old = old if isinstance(old, dict) else {}
    choice = "name" if is_plugin else "class_path"
    if choice in old and str(new.get(choice, old[choice])).lower() != str(old[choice]).lower():
        old = {}
    return {**old, **{k: _merge(old.get(k), v, documents.join(key, k)) for k, v in new.items()}}
