"""What a plugin must keep to in every run. `mage check` asks for more."""

import dataclasses
import inspect
import math
import reprlib
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from mage_pl.core.chance import Chance
from mage_pl.core.environment import (
    Environment,
    Observation,
    Opponent,
    Outcome,
    Part,
    Play,
    Split,
    Task,
)
from mage_pl.core.errors import ConfigError, RunError
from mage_pl.core.plugins import KINDS


class ContractError(RunError):
    """A mistake in a game's code. Leaving its episodes out would bias the rest, so a run stops."""


def _is_number(value: Any) -> bool:
    """NumPy's and torch's scalars count."""
    return hasattr(value, "__float__") and not isinstance(value, str)


def _is_flag(value: Any) -> bool:
    """What `a and b` gives will do, but not "no", or a reward in its place."""
    return type(value) is bool or not (isinstance(value, str | Real) and value and value != 1)


def _are_texts(value: Any) -> bool:
    try:
        listed = isinstance(value, (tuple, dict, Collection))  # the last alone is slow
        return listed and not isinstance(value, str) and "".join(value) >= ""
    except TypeError:
        return False


def _is_positive(value: Any) -> bool:
    return _is_number(value) and 0 < value < math.inf


def _are_seats(value: Any) -> bool:
    return isinstance(value, Sequence) and {isinstance(seat, Integral) for seat in value} == {True}


def _are_figures(value: Any) -> bool:
    is_mapping = isinstance(value, (dict, Mapping))
    return is_mapping and (
        not value or (_are_texts(value) and all(map(_is_number, value.values())))
    )


_Rule = tuple[str, Callable[[Any], bool]]
_TEXT: _Rule = "a string", lambda value: isinstance(value, str)
_TEXT_OR_NONE: _Rule = "a string or None", lambda value: value is None or isinstance(value, str)
_TEXTS: _Rule = "a tuple of strings", _are_texts
_NUMBER: _Rule = "a number", _is_number
_RULES: dict[type, dict[str, _Rule]] = {
    Observation: {
        "text": _TEXT,
        "actions": _TEXTS,
        "results": _TEXTS,
        "hint": _TEXT,
        "anchor": _TEXT_OR_NONE,
        "reward": _NUMBER,
        "forfeit": ("a number or None", lambda value: value is None or _is_number(value)),
    },
    Outcome: {
        "text": _TEXT,
        "reward": _NUMBER,
        "success": ("a bool", _is_flag),
        "note": _TEXT_OR_NONE,
        "metrics": ("a dict of numbers by name", _are_figures),
        "opponent": ("an Outcome or None", lambda v: v is None or not flaw(v, Outcome)),
    },
    Environment: {
        "max_turns": ("a number above 0", lambda value: _is_number(value) and value > 0),
        "seats": ("a tuple of the seats' numbers", _are_seats),
        "reward_scale": ("a number above 0", _is_positive),
        "notes": _TEXTS,
        "timeout": ("seconds or None", lambda value: value is None or _is_positive(value)),
    },
}


def flaw(value: Any, expected: type) -> str | None:
    """What has the wrong type in an observation, an outcome or an environment, if anything."""
    if not isinstance(value, expected):
        return f"{reprlib.repr(value)} is no {expected.__name__}"
    for name, (wanted, holds) in _RULES[expected].items():
        if not holds(found := getattr(value, name)):
            return f"{type(value).__name__}.{name} is {reprlib.repr(found)}, and must be {wanted}"
    return None


def started(task: Task, start: Chance, luck: Chance) -> Play:
    """An episode of the task."""
    if not isinstance(game := task.env.play(task, start, luck), Generator):
        raise ContractError(
            f"`play` must yield an Observation for each move, and gave {game!r:.80}"
        )
    return game


def require_prepared(env: Environment, split: Split) -> None:
    """After `prepare`, which may have set attributes."""
    require_hooks(env)
    if (size := env.size(split)) is not None and not (isinstance(size, Integral) and size >= 0):
        raise ConfigError(
            f"{type(env).__name__}.size must give a whole number or None, and gave {size!r:.80}"
        )


def require_hooks(plugin: Any) -> None:
    """Refuse a plugin, or its class, in which a field or an attribute has the name of a hook.

    The opponents, parts and other plugins in an instance's fields are checked too.
    """
    cls = plugin if inspect.isclass(plugin) else type(plugin)
    fields = [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    for kind in (kind for kind in KINDS if issubclass(cls, kind)):
        for name, _ in inspect.getmembers(kind, inspect.isfunction):
            found = inspect.getattr_static(plugin, name)
            # Only an instance tells whether a field holds a function, which would serve as a hook.
            is_hook = callable(found) or isinstance(found, classmethod)
            if not is_hook and (plugin is not cls or name not in fields or found is not None):
                raise ConfigError(
                    f"the {'field' if name in fields else 'attribute'} `{name}` of {cls.__name__} "
                    f"hides the hook {kind.__name__}.{name}(); give it another name"
                )
    if plugin is cls:
        return
    if isinstance(plugin, Environment) and (wrong := flaw(plugin, Environment)):
        raise ConfigError(f"{wrong}; if it means something else, give it another name")
    for value in (getattr(plugin, name, None) for name in fields):
        for inner in value if isinstance(value, list | tuple) else [value]:
            if isinstance(inner, (Opponent, Part, *KINDS)):
                require_hooks(inner)
