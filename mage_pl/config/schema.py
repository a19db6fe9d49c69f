"""Turns plain config values into typed settings and plugins, by their signatures."""

import dataclasses
import inspect
import json
import re
import types
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from mage_pl.config import registry
from mage_pl.core.contracts import require_hooks
from mage_pl.core.errors import ConfigError, SettingError, unknown
from mage_pl.core.plugins import KINDS
from mage_pl.files.documents import join

_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_hints = cache(get_type_hints)
_WORDS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    type(None): "null",
}


def plugin(kind: type, name: str, /, **fields: Any) -> Any:
    """Build a registered plugin, as in `plugin(Environment, "kuhn", seats=[0])`."""
    return read(kind, {"name": name, **fields}, name)[0]


def build_named_plugins(section: Any) -> None:
    """In each of a dataclass's fields that takes a plugin, build the one named, or check it."""
    for field in dataclasses.fields(section):
        given = getattr(section, field.name)
        kind = next((kind for kind in _options(field.type) if kind in KINDS), None)
        if kind and isinstance(given, str):
            setattr(section, field.name, plugin(kind, given))
        elif kind and given is not None:
            require_hooks(given)


def read(hint: Any, value: Any, key: str) -> tuple[Any, Any]:
    """The typed value for the config key `key`, and its plain form with all defaults filled in."""
    options = _options(hint)
    if value is None and type(None) in options:
        return None, None
    for option in options:
        if option in KINDS:
            return _read_plugin(option, value, key)
        if inspect.isclass(option) and dataclasses.is_dataclass(option):
            return read_object(option, value, key)
        if get_origin(option) is list and _is_section(item := get_args(option)[0]):
            if not isinstance(value, list):
                raise SettingError(key, f"{key} must be a list, got {value!r}")
            pairs = [read(item, entry, f"{key}[{i}]") for i, entry in enumerate(value)]
            return [typed for typed, _ in pairs], [plain for _, plain in pairs]
        if get_origin(option) is dict and _is_section(item := get_args(option)[1]):
            if not isinstance(value, Mapping):
                raise SettingError(key, f"{key} must be a mapping, got {value!r}")
            # A later layer removes an entry by setting it to null.
            named = {n: read(item, v, f"{key}.{n}") for n, v in value.items() if v is not None}
            return {n: pair[0] for n, pair in named.items()}, {n: p[1] for n, p in named.items()}
    from pydantic import ValidationError  # slow; `mage plugins` does without it

    adapter = _adapter(hint, repr(hint))
    try:
        to_plain(value)
    except ValueError:  # from Python, such as a function or a data set, which has no plain form
        try:
            return adapter.validate_python(value), None
        except ValidationError:
            raise SettingError(
                key, f"{key} must be {_describe(hint)}, got {value!r:.200}"
            ) from None
    # The value; then `007` or "1e-6" as a number, or a name such as 2024 as text.
    for reading in (value, str(value) if type(value) is int else as_number(value)):
        with suppress(ValidationError):
            typed = adapter.validate_json(json.dumps(to_plain(reading)), strict=True)
            return typed, to_plain(typed)
    wanted = _describe(hint)
    advice = "; put text in quotes" if "text" in wanted and not isinstance(value, str) else ""
    raise SettingError(key, f"{key} must be {wanted}, got {value!r:.200}{advice}")


def as_number(value: Any) -> Any:
    """Text that spells a number as that number, and all else as it is."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return int(value) if value.lstrip("+-").isdigit() else float(value)
    return value


def read_object(cls: type, values: Any, key: str) -> tuple[Any, dict[str, Any]]:
    """An instance of `cls`, built from a mapping of its arguments, and their plain form."""
    values = values if isinstance(values, Mapping) else to_plain(values)
    expected = defaults(cls)
    require_known(values, expected, key)
    hints = _hints(cls)
    typed, plain = {}, {}
    for name, value in {**expected, **values}.items():
        if value is inspect.Parameter.empty:
            raise SettingError(key, f"{key}.{name} is required")
        typed[name], plain[name] = read(hints[name], value, join(key, name))
    with blaming(key):
        return cls(**typed), plain


def changed(original: Any, changes: Mapping[str, Any], key: str) -> Any:
    """A copy of a plugin or of settings, with some fields read anew."""
    known, hints = defaults(type(original)), get_type_hints(type(original))
    require_known(changes, known, key)
    typed = {name: read(hints[name], value, f"{key}.{name}")[0] for name, value in changes.items()}
    with blaming(key):
        return dataclasses.replace(original, **typed)


def require_known(values: Any, known: Collection[str], key: str) -> None:
    """Refuse a key of the section `key` that is not `known`."""
    if not isinstance(values, Mapping):
        raise SettingError(key, f"{key} must be a mapping of settings, got {values!r}")
    for name in values:
        if name not in known:
            error = unknown("key", str(name), known)
            raise SettingError(join(key, name), f"{join(key, name)}: {error}")


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Give a class's complaint its key. It usually begins with the field at fault."""
    try:
        yield
    except ValueError as error:
        if not key:
            raise
        raise SettingError(f"{key}.{str(error).partition(' ')[0]}", f"{key}: {error}") from error


def defaults(cls: type) -> dict[str, Any]:
    """Each argument of `cls`, with its plain default or `inspect.Parameter.empty`."""
    found = {name: p.default for name, p in inspect.signature(cls).parameters.items()}
    for field in dataclasses.fields(cls):
        if field.init and field.default_factory is not dataclasses.MISSING:
            found[field.name] = field.default_factory()
    return {k: v if v is inspect.Parameter.empty else to_plain(v) for k, v in found.items()}


def _read_plugin(kind: type, value: Any, key: str) -> tuple[Any, dict[str, Any]]:
    if isinstance(value, kind):
        return value, {"name": registry.name_of(value)}
    fields = dict(value) if isinstance(value, Mapping) else {"name": value}
    name = fields.pop("name", None)
    if not isinstance(name, str):
        raise SettingError(key, f"{key} needs a `name`, one of: {', '.join(registry.names(kind))}")
    try:
        cls = registry.load(kind, name)
    except ConfigError as error:
        raise SettingError(f"{key}.name", f"{key}: {error}") from error
    built, plain = read_object(cls, fields, key)
    with blaming(key):
        require_hooks(built)
    return built, {"name": name.lower(), **plain}


def to_plain(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, inf_nan_mode="constants")


@cache
def _adapter(hint: Any, spelling: str) -> Any:
    """`int | float` equals `float | int`, and is read otherwise: hence the spelling."""
    from pydantic import TypeAdapter

    return TypeAdapter(hint)


def _options(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)


def _is_section(hint: Any) -> bool:
    return hint in KINDS or dataclasses.is_dataclass(hint)


def _describe(hint: Any) -> str:
    origin, args = get_origin(hint), get_args(hint)
    if len(_options(hint)) > 1:
        return " or ".join(map(_describe, args))
    if origin is Literal:
        return "one of " + ", ".join(map(str, args))
    if origin is tuple and Ellipsis not in args:
        return f"[{', '.join(map(_describe, args))}]"
    if origin in (list, tuple):
        return f"a list, each item {_describe(args[0])}"
    return "a mapping" if origin is dict else _WORDS.get(hint, getattr(hint, "__name__", str(hint)))
