"""Finds plugins by their short names, through entry points. Each is imported only when used."""

import dataclasses
import inspect
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from mage_pl.errors import ConfigError, unknown
from mage_pl.interfaces import (
    Curriculum,
    Environment,
    Memory,
    Normalizer,
    Objective,
    Player,
    Population,
    Sampler,
)

# Each kind, with the last part of its entry-point group.
KINDS: dict[type, str] = {
    Environment: "environments",
    Population: "populations",
    Player: "players",
    Normalizer: "normalizers",
    Curriculum: "curricula",
    Objective: "objectives",
    Memory: "memories",
    Sampler: "samplers",
}


@cache
def _entries(kind: type) -> dict[str, list[EntryPoint]]:
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=f"mage_pl.{KINDS[kind]}"):
        found.setdefault(entry.name.lower(), []).append(entry)
    return found


def names(kind: type) -> list[str]:
    return sorted(_entries(kind))


def load(kind: type, name: str) -> type:
    """The class of the plugin that has this name."""
    what = kind.__name__.lower()
    entries = _entries(kind).get(name.lower())
    if not entries:
        raise unknown(what, name, names(kind))
    origins = sorted({entry.value for entry in entries})
    if len(origins) > 1:
        raise ConfigError(f"the {what} '{name}' is registered twice: {' and '.join(origins)}")
    try:
        plugin = entries[0].load()
    except Exception as error:
        raise ConfigError(f"the {what} '{name}' ({origins[0]}) fails to import: {error}") from error
    if not (inspect.isclass(plugin) and issubclass(plugin, kind)):
        raise ConfigError(f"the {what} '{name}' must be a subclass of mage_pl.{kind.__name__}")
    if inspect.isabstract(plugin):
        missing = ", ".join(sorted(plugin.__abstractmethods__))  # type: ignore[attr-defined]
        raise ConfigError(f"the {what} '{name}' lacks these methods: {missing}")
    if not dataclasses.is_dataclass(plugin):
        raise ConfigError(f"the {what} '{name}' must be a dataclass")
    return plugin


def summary(kind: type, name: str) -> str:
    """The first line of a plugin's docstring, or the reason why it cannot be used."""
    try:
        return (inspect.getdoc(load(kind, name)) or "").partition("\n")[0]
    except ConfigError as error:
        return f"BROKEN: {error}"
