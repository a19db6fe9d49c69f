"""Finds plugins by their short names: in entry points, imported only when used, and in files."""

import dataclasses
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from mage_pl.core.chance import derive
from mage_pl.core.contracts import require_hooks
from mage_pl.core.errors import ConfigError, unknown
from mage_pl.core.plugins import (
    KINDS,
    snake_case,
)
from mage_pl.files.text import read_text, user_path

_files: dict[Path, ModuleType] = {}
_NOT_PLUGINS = {"mage_pl", *sys.stdlib_module_names} - {"functools"}
_loaded_as: dict[type, str] = {}


def add_file(path: str | Path) -> Path:
    """Run a Python file, once, and register its plugins: `class MyGame` as `my_game`."""
    path = user_path(path).resolve()
    if path not in _files:
        module = _run(path)
        if not (_functions(module) or any(_defined(module, kind) for kind in KINDS)):
            kinds = ", ".join(kind.__name__ for kind in KINDS)
            raise ConfigError(
                f"{path} defines no plugin: a function, or a dataclass under one of {kinds}"
            )
        _files[path] = module
    return path


@contextmanager
def temporary_files() -> Iterator[None]:
    """Files that are added within are forgotten at the end."""
    before, search_path = set(_files), set(sys.path)
    try:
        yield
    finally:
        for path in set(_files) - before:
            del _files[path]
            if str(path.parent) in set(sys.path) - search_path:
                sys.path.remove(str(path.parent))


def kind_named(word: str) -> type:
    """The kind that is called `environment`, or `environments`."""
    for kind, (plural, _) in KINDS.items():
        if word.lower() in (kind.__name__.lower(), plural):
            return kind
    raise unknown("kind", word, [kind.__name__.lower() for kind in KINDS])


def names(kind: type) -> list[str]:
    in_files = (name for module in _files.values() for name in _defined(module, kind))
    return sorted({*_entries(kind), *in_files})


def kinds_of(name: str) -> list[type]:
    """The kinds that have a plugin of this name."""
    if found := [kind for kind in KINDS if name.lower() in names(kind)]:
        return found
    raise _unknown("plugin", name, sorted({known for kind in KINDS for known in names(kind)}))


def origins(kind: type, name: str) -> dict[str, Callable[[], Any]]:
    """Each place that registers this name, with the way to import it from there."""
    name = name.lower()
    found: dict[str, Callable[[], Any]] = {e.value: e.load for e in _entries(kind).get(name, [])}
    for path, module in _files.items():
        if attribute := _defined(module, kind).get(name):
            found[f"{path}:{attribute}"] = partial(getattr, module, attribute)
    return dict(sorted(found.items()))


def load(kind: type, name: str) -> type:
    """The class of the plugin that has this name."""
    what, found = kind.__name__.lower(), origins(kind, name)
    if not found:
        raise _unknown(what, name, names(kind))
    if len(found) > 1:
        raise ConfigError(f"the {what} '{name}' is registered twice: {' and '.join(found)}")
    ((origin, importer),) = found.items()
    try:
        plugin = importer()
    except (Exception, SystemExit) as error:
        raise ConfigError(f"the {what} '{name}' ({origin}) fails to import: {error}") from error
    if not (inspect.isclass(plugin) and issubclass(plugin, kind)):
        raise ConfigError(f"the {what} '{name}' must be a subclass of mage_pl.{kind.__name__}")
    if inspect.isabstract(plugin):
        missing = ", ".join(sorted(plugin.__abstractmethods__))  # type: ignore[attr-defined]
        raise ConfigError(f"the {what} '{name}' lacks these methods: {missing}")
    if not dataclasses.is_dataclass(plugin):
        raise ConfigError(f"the {what} '{name}' must be a dataclass")
    require_hooks(plugin)
    _loaded_as[plugin] = name.lower()
    return plugin


def name_of(plugin: object) -> str:
    """The name that an instance's class is registered under, or would be from a file."""
    cls = type(plugin)
    entries = (e for kind in KINDS if isinstance(plugin, kind) for e in _entries(kind).items())
    home = f"{cls.__module__}:{cls.__qualname__}"
    named = (name for name, found in entries if any(entry.value == home for entry in found))
    return _loaded_as.get(cls) or next(named, snake_case(cls.__name__))


def plugin_function(name: str) -> Callable[..., Any]:
    """The function of this name in the plugin files."""
    known = {path: _functions(module) for path, module in _files.items()}
    found = {functions[name]: path for path, functions in known.items() if name in functions}
    if not found:
        raise _unknown("function", name, [name for each in known.values() for name in each])
    if len(found) > 1:
        places = " and ".join(map(str, found.values()))
        raise ConfigError(f"the function '{name}' is defined twice: in {places}")
    return next(iter(found))


def summary(kind: type, name: str) -> str:
    """The first line of a plugin's docstring, or the reason why it cannot be used."""
    try:
        return (inspect.getdoc(load(kind, name)) or "").partition("\n")[0]
    except ConfigError as error:
        return f"BROKEN: {error}"


@cache
def _entries(kind: type) -> dict[str, list[EntryPoint]]:
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=f"mage_pl.{KINDS[kind].group}"):
        found.setdefault(entry.name.lower(), []).append(entry)
    return found


def _unknown(what: str, name: str, known: list[str]) -> ConfigError:
    return ConfigError(f"{unknown(what, name, known)} (for one in a file, add --plugin FILE.py)")


def _run(path: Path) -> ModuleType:
    source = read_text(path)
    # The name is the same on every rank, so that its objects can be pickled between them.
    module = ModuleType(f"mage_file_{derive(str(path)):x}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:  # last, so that its neighbours hide no library
        sys.path.append(str(path.parent))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError) and error.filename == str(path) and error.lineno:
            lines, cause = [f", line {error.lineno}"], f"{type(error).__name__}: {error.msg}"
        raise ConfigError(f"{path}{''.join(lines[-1:])} fails to import: {cause}") from error
    return module


def _functions(module: ModuleType) -> dict[str, Callable[..., Any]]:
    """Those that it imports count, as do partial ones, and TRL's environments, by their `reset`."""
    public = ((name, value) for name, value in vars(module).items() if not name.startswith("_"))
    return {
        name: value
        for name, value in public
        if callable(value) and (not inspect.isclass(value) or hasattr(value, "reset"))
        if str(getattr(value, "__module__", "")).partition(".")[0] not in _NOT_PLUGINS
    }


def _defined(module: ModuleType, kind: type) -> dict[str, str]:
    """Class names by plugin name. An unfinished class stays, so that using it says what it lacks.

    One that another class in the file builds on is only a base.
    """
    classes = [
        cls
        for name, cls in vars(module).items()
        if inspect.isclass(cls) and cls.__module__ == module.__name__ and cls.__name__ == name
    ]
    bases = {base for cls in classes for base in cls.__mro__[1:]}
    return {
        snake_case(cls.__name__): cls.__name__
        for cls in classes
        if issubclass(cls, kind) and not cls.__name__.startswith("_")
        if cls not in bases or (dataclasses.is_dataclass(cls) and not inspect.isabstract(cls))
    }
