"""`mage plugins`: every plugin's summary, or one plugin's fields."""

import dataclasses
import inspect
import json
import re
from typing import Any, get_type_hints

from mage_pl.config import registry, schema
from mage_pl.core.plugins import KINDS


def every() -> str:
    lines = []
    for kind, (title, _) in KINDS.items():
        lines.append(title)
        lines += [f"  {name:<15} {registry.summary(kind, name)}" for name in registry.names(kind)]
    return "\n".join(lines)


def one(name: str) -> str:
    """The plugin of this name in each kind that has one."""
    return "\n\n".join(_described(kind, name.lower()) for kind in registry.kinds_of(name))


def _described(kind: type, name: str) -> str:
    heading = f"{name}: {kind.__name__.lower()}, from {' and '.join(registry.origins(kind, name))}"
    try:
        cls = registry.load(kind, name)
        hints, defaults = get_type_hints(cls), schema.defaults(cls)
    except Exception as error:
        return f"{heading}\n\nBROKEN: {error}"
    rows = [(field, _type(hints[field]), _default(value)) for field, value in defaults.items()]
    parts = [heading, inspect.getdoc(cls), _table(rows) if rows else "It has no fields."]
    return "\n\n".join(filter(None, parts))


def _type(hint: Any) -> str:
    if isinstance(hint, dataclasses.InitVar):
        hint = hint.type
    return re.sub(r"\b(?:\w+\.)+(?=\w)", "", inspect.formatannotation(hint))


def _default(value: Any) -> str:
    return "required" if value is inspect.Parameter.empty else json.dumps(value, ensure_ascii=False)


def _table(rows: list[tuple[str, str, str]]) -> str:
    rows = [("field", "type", "default"), *rows]
    names, types = (max(len(row[column]) for row in rows) for column in (0, 1))
    return "\n".join(f"  {name:<{names}}  {hint:<{types}}  {value}" for name, hint, value in rows)
