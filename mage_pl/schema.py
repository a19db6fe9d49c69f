"""Turns plain config values into typed settings and plugins, by their signatures."""

import dataclasses
import inspect
import json
import re
import types
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from mage_pl import registry
from mage_pl.errors import ConfigError, SettingError, unknown

_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(\.[0-9]+)?([eE][-+]?[0-9]+)?")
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


def resolve(kind: type, given: Any) -> Any:
    """A plugin, from its name or as it is."""
    return plugin(kind, given) if isinstance(given, str) else given


def read(hint: Any, value: Any, key: str) -> tuple[Any, Any]:
    """The typed value for the config key `key`, and its plain form with all defaults filled in."""
    options = get_args(hint) if _is_union(hint) else (hint,)
    if value is None and type(None) in options:
        return None, None
    for option in options:
        if option in registry.KINDS:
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
    from pydantic import TypeAdapter, ValidationError  # slow; `mage plugins` does without it

    adapter = TypeAdapter(hint)
    for reading in _readings(value):
        with suppress(ValidationError):
            typed = adapter.validate_json(json.dumps(to_plain(reading)), strict=True)
            return typed, to_plain(typed)
    wanted = _describe(hint)
    advice = "; put text in quotes" if "text" in wanted and not isinstance(value, str) else ""
    raise SettingError(key, f"{key} must be {wanted}, got {value!r:.200}{advice}")


def _readings(value: Any) -> Iterator[Any]:
    """The value; then `007` or "1e-6" as a number, or a name such as 2024 as text."""
    yield value
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        yield int(value) if value.lstrip("+-").isdigit() else float(value)
    elif type(value) is int:
        yield str(value)


def read_object(cls: type, values: Any, key: str) -> tuple[Any, dict[str, Any]]:
    """An instance of `cls`, built from a mapping of its arguments, and their plain form."""
    values = to_plain(values)
    if not isinstance(values, Mapping):
        raise SettingError(key, f"{key} must be a mapping of settings, got {values!r}")
    expected = defaults(cls)
    require_known(values, expected, key)
    hints = get_type_hints(cls if dataclasses.is_dataclass(cls) else cls.__init__)  # type: ignore[misc]
    typed, plain = {}, {}
    for name, value in {**expected, **values}.items():
        if value is inspect.Parameter.empty:
            raise SettingError(key, f"{key}.{name} is required")
        typed[name], plain[name] = read(hints[name], value, f"{key}.{name}")
    try:
        return cls(**typed), plain
    except ValueError as error:
        raise _refusal(key, error) from error


def changed(original: Any, changes: Mapping[str, Any], key: str) -> Any:
    """A copy of a plugin or of settings, with some fields read anew."""
    known, hints = defaults(type(original)), get_type_hints(type(original))
    require_known(changes, known, key)
    typed = {name: read(hints[name], value, f"{key}.{name}")[0] for name, value in changes.items()}
    try:
        return dataclasses.replace(original, **typed)
    except ValueError as error:
        raise _refusal(key, error) from error


def require_known(values: Mapping[str, Any], known: Collection[str], key: str) -> None:
    for name in values:
        if name not in known:
            error = unknown("key", str(name), known)
            raise SettingError(f"{key}.{name}", f"{key}.{name}: {error}")


def _refusal(key: str, error: ValueError) -> SettingError:
    """A class's complaint usually begins with the field at fault."""
    return SettingError(f"{key}.{str(error).partition(' ')[0]}", f"{key}: {error}")


def defaults(cls: type) -> dict[str, Any]:
    """Each argument of `cls`, with its plain default or `inspect.Parameter.empty`."""
    found = {name: p.default for name, p in inspect.signature(cls).parameters.items()}
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        if field.init and field.default_factory is not dataclasses.MISSING:
            found[field.name] = field.default_factory()
    return {k: v if v is inspect.Parameter.empty else to_plain(v) for k, v in found.items()}


def given_defaults(cls: type) -> dict[str, Any]:
    return {k: v for k, v in defaults(cls).items() if v is not inspect.Parameter.empty}


def _read_plugin(kind: type, value: Any, key: str) -> tuple[Any, dict[str, Any]]:
    fields = dict(value) if isinstance(value, Mapping) else {"name": value}
    name = fields.pop("name", None)
    if not isinstance(name, str):
        raise SettingError(key, f"{key} needs a `name`, one of: {', '.join(registry.names(kind))}")
    try:
        cls = registry.load(kind, name)
    except ConfigError as error:
        raise SettingError(f"{key}.name", f"{key}: {error}") from error
    built, plain = read_object(cls, fields, key)
    return built, {"name": name.lower(), **plain}


def to_plain(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, inf_nan_mode="constants")


def _is_union(hint: Any) -> bool:
    return get_origin(hint) in (Union, types.UnionType)


def _is_section(hint: Any) -> bool:
    return hint in registry.KINDS or dataclasses.is_dataclass(hint)


def _describe(hint: Any) -> str:
    origin, args = get_origin(hint), get_args(hint)
    if _is_union(hint):
        return " or ".join(map(_describe, args))
    if origin is Literal:
        return "one of " + ", ".join(map(str, args))
    if origin is tuple and Ellipsis not in args:
        return f"[{', '.join(map(_describe, args))}]"
    if origin in (list, tuple):
        return f"a list, each item {_describe(args[0])}"
    return "a mapping" if origin is dict else _WORDS.get(hint, getattr(hint, "__name__", str(hint)))
