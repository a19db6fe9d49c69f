"""Stacks config files and flags into one tree, and resolves its interpolations."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mage_pl import registry
from mage_pl.errors import ConfigError, unknown
from mage_pl.files import read_text

VERSION = 1
RUN_FILE = "config.yaml"
RUN_HEADER = "# Written by `mage fit`: the resolved config of this run.\n"
Tree = dict[str, Any]

# Where a plugin is chosen. Choosing another forgets the fields that were set for the one before.
_PLUGIN_KEYS = {
    *(f"data.{key}" for key in ("env", "population", "curriculum")),
    *(f"model.{key}" for key in ("memory", "objective", "normalizer", "sampler")),
}
# Trainer flags that append, or reach into a class, follow LightningCLI's own rules.
_LIGHTNING_FLAG = re.compile(r"trainer\.\w+[+.].*")
_TEXT_FLAGS = {"ckpt_path", "trainer.default_root_dir", "model.policy.name"}


@dataclass
class CommandLine:
    """The layers that a command line names, in order, and what it leaves to LightningCLI.

    `plugins` holds the files that `--plugin` and each layer's `plugins` named. They have been run.
    """

    layers: list[Tree] = field(default_factory=list)
    plugins: list[str] = field(default_factory=list)
    lightning_flags: list[str] = field(default_factory=list)
    first_config: str | None = None
    print_config: bool = False


def read_command_line(args: Sequence[str]) -> CommandLine:
    """Files stack in their order, and flags override them wherever they stand."""
    line, flags, words = CommandLine(), [], iter(args)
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
            line.layers += load(text)
            line.first_config = line.first_config or Path(text).stem
        elif key == "plugin":
            flags.append({"plugins": [literal(text)]})
        elif _LIGHTNING_FLAG.fullmatch(key):
            line.lightning_flags.append(f"--{key}={text}")
        else:
            flags.append(_flag(key, text))
    line.layers += flags
    paths = [path for layer in line.layers for path in _take_plugin_files(layer, Path())]
    line.plugins = list(dict.fromkeys(str(registry.add_file(path)) for path in paths))
    return line


def shipped() -> dict[str, Path]:
    root = Path(str(files("mage_pl.configs")))
    return {p.relative_to(root).with_suffix("").as_posix(): p for p in root.rglob("*.yaml")}


def load(name: str, _within: tuple[Path, ...] = ()) -> list[Tree]:
    """The layers of a file or a shipped config: what it `extends`, then itself."""
    path = _find(name, _within[-1].parent if _within else Path())
    if path in _within:
        raise ConfigError(f"{path} extends itself")
    text = read_text(path)
    tree = parse(text, str(path))
    if text.startswith(RUN_HEADER) and path.name == RUN_FILE and any(path.parent.glob("*.ckpt")):
        # The run may have been moved or copied since.
        tree = stack([tree, {"trainer": {"default_root_dir": literal(str(path.parent))}}])
    if plugins := _take_plugin_files(tree, path.parent):
        tree["plugins"] = literal(plugins)
    parents = tree.pop("extends", None) or []
    parents = parents if isinstance(parents, list) else [parents]
    return [layer for parent in parents for layer in load(str(parent), (*_within, path))] + [tree]


def parse_yaml(text: str, origin: str) -> Any:
    """A mapping or a list."""
    try:
        return OmegaConf.to_container(OmegaConf.create(text))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{origin}{line}: {error.problem}") from error
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise ConfigError(f"{origin} is not a valid config: {_one_line(error)}") from error


def parse(text: str, origin: str) -> Tree:
    tree = parse_yaml(text, origin)
    if not isinstance(tree, dict):
        raise ConfigError(f"{origin} must hold a mapping of settings")
    if tree.get("version", VERSION) != VERSION:
        raise ConfigError(
            f"{origin} has config version {tree['version']!r}, and this mage-pl reads version "
            f"{VERSION}; a newer config needs a newer mage-pl"
        )
    return {str(key): value for key, value in tree.items()}


def stack(layers: Sequence[Tree]) -> Tree:
    """Later layers win. Mappings merge; lists and all else are replaced."""
    tree: Tree = {}
    for layer in layers:
        tree = _merge(tree, layer, "")
    return tree


def resolve(tree: Tree) -> Tree:
    with _naming_the_key():
        return cast(Tree, OmegaConf.to_container(OmegaConf.create(tree), resolve=True))


def select(tree: Tree, key: str) -> Any:
    """One resolved value."""
    with _naming_the_key():
        value = OmegaConf.select(OmegaConf.create(tree), key)
        return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


@contextmanager
def _naming_the_key() -> Iterator[None]:
    try:
        yield
    except OmegaConfBaseException as error:
        raise ConfigError(f"{error.full_key}: {_one_line(error)}") from error


def literal(value: Any) -> Any:
    """A resolved tree, escaped so that resolving it again gives it back."""
    if isinstance(value, Mapping):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def dump(tree: Tree) -> str:
    return OmegaConf.to_yaml(OmegaConf.create(literal(tree)))


def differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each dotted key at which two trees differ, with both values."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for name in {**old, **new}:
            yield from differences(old.get(name), new.get(name), _join(key, name))
    elif old != new:
        yield key, old, new


def _find(name: str, folder: Path) -> Path:
    path = folder / Path(name).expanduser()
    if path.exists() and not path.is_dir():
        return path.absolute() if path.is_fifo() else path.resolve()
    known = shipped()
    if found := known.get(name.lower().removesuffix(".yaml")):
        return found
    if Path(name).suffix or path.is_dir():
        raise ConfigError(f"the config file {path} does not exist")
    raise unknown("config", name, known)


def _take_plugin_files(layer: Tree, folder: Path) -> list[str]:
    """Remove a layer's `plugins`, and give them as absolute paths."""
    given = layer.pop("plugins", None)
    if given is None:
        return []
    paths = resolve({"plugins": given if isinstance(given, list) else [given]})["plugins"]
    if not all(isinstance(path, str) for path in paths):
        raise ConfigError(f"plugins must be a list of Python files, got {given!r}")
    return [str((folder / Path(path).expanduser()).absolute()) for path in paths]


def _flag(key: str, text: str) -> Tree:
    value = literal(text)
    if key not in _TEXT_FLAGS or text == "null":
        try:
            value = OmegaConf.to_container(OmegaConf.from_dotlist([f"value={text}"]))["value"]  # type: ignore[call-overload,index]
        except (yaml.YAMLError, OmegaConfBaseException) as error:
            raise ConfigError(f"--{key}: cannot read {text!r}: {_one_line(error)}") from error
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def _merge(old: Any, new: Any, key: str) -> Any:
    if key in _PLUGIN_KEYS and isinstance(new, str) and "${" not in new:
        new = {"name": new}
    if not isinstance(new, dict):
        return new
    old = old if isinstance(old, dict) else {}
    choice = "name" if key in _PLUGIN_KEYS else "class_path"
    if choice in old and str(new.get(choice, old[choice])).lower() != str(old[choice]).lower():
        old = {}
    return {**old, **{k: _merge(old.get(k), v, _join(key, k)) for k, v in new.items()}}


def _join(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name


def _one_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
