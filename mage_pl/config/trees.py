"""Walks the plain form of a config."""

from collections.abc import Callable, Iterator
from typing import Any

Tree = dict[str, Any]
Key = tuple[str | int, ...]


def leaves(value: Any, at: Key = ()) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*at, name))
    else:
        yield at, value


def rewritten(value: Any, change: Callable[[Key, Any], Any], at: Key = ()) -> Any:
    """A copy, in which `change` has had each value, from the outside in."""
    value = change(at, value)
    if isinstance(value, dict):
        return {name: rewritten(item, change, (*at, name)) for name, item in value.items()}
    if isinstance(value, list):
        return [rewritten(item, change, (*at, n)) for n, item in enumerate(value)]
    return value


def dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key)[1:]
