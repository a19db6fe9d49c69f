"""Reads YAML and JSON within limits, and remembers the line of each key."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from mage_pl.core.errors import ConfigError, SettingError
from mage_pl.files.limits import MAX_CONFIG_BYTES, MAX_DEPTH, MAX_VALUES
from mage_pl.files.text import read_text

Places = dict[str, str]  # as in {"data.env.seats[0]": "mine.yaml, line 3"}


_DIGITS, _EXPONENT = r"[0-9]++(?:_[0-9]++)*+", r"[eE][-+]?[0-9]+"
_TAG = "tag:yaml.org,2002:"
# YAML 1.1 would read 1e-6 as text, 010 as 8, 1:30 as 90, and 2024-01-02 as a date.
_SCALARS = {
    "int": r"[-+]?(?:0|[1-9][0-9]{0,29}|[1-9][0-9]{0,2}(?:_[0-9]{3}){1,9})",
    "float": rf"[-+]?(?:(?:{_DIGITS}\.[0-9]*|\.[0-9]+)(?:{_EXPONENT})?|{_DIGITS}{_EXPONENT})"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)",
    "bool": "[Tt]rue|TRUE|[Ff]alse|FALSE|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF",
    "null": "~|null|Null|NULL|",
    "merge": "<<",
}
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep, or an alias holds itself"
_TAGS = {_TAG + name for name in (*_SCALARS, "str", "seq", "map")}
_SURROGATE_PAIR = re.compile(r"(?i)(?<!\\)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_TAG + name, re.compile(f"(?:{form})$")) for name, form in _SCALARS.items()]
    }


@dataclass(frozen=True)
class Document:
    text: str
    value: Any
    places: Places


def read(path: Path) -> Document:
    text = read_text(path, MAX_CONFIG_BYTES)
    text = "\n".join(line.rstrip(" \t") for line in text.split("\n"))
    if text.lstrip().startswith(("[", "{")):  # JSON writes an emoji as YAML may not
        text = _SURROGATE_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
    try:
        value, lines = _load(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        raise ConfigError(f"{path}, line {line + 1}: {_cause(error, text)}") from None
    except yaml.reader.ReaderError as error:
        character = chr(error.character)
        line = text.partition(character)[0].count("\n")
        raise ConfigError(f"{path}, line {line + 1}: YAML may not hold {character!r}") from None
    return Document(text, value, {key: f"{path}, line {n + 1}" for key, n in lines.items()})


def read_value(text: str) -> Any:
    """A flag's value. Text with no quotation marks stays whole, where YAML would end it at `#`."""
    try:
        value = _load(text)[0]
    except (yaml.YAMLError, UnicodeError) as error:
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise ConfigError(f"cannot read {text[:80]!r}: {cause}") from None
    return text.strip() if isinstance(value, str) and text.lstrip()[0] not in "'\"" else value


@contextmanager
def locating(layers: Sequence[Places]) -> Iterator[None]:
    """Give a mistake in a setting the place of the last layer that set it."""
    try:
        yield
    except SettingError as error:
        place = _place(error.key, layers)
        raise ConfigError(f"{place}: {error}" if place else str(error)) from error


def join(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name


def outwards(key: str) -> list[str]:
    """A key, then each one that holds it."""
    return [key[: end.start()] for end in re.finditer(r"[.\[]|$", key)][::-1]


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The `object_pairs_hook` with which JSON refuses a key that is given twice."""
    if len(values := dict(pairs)) < len(pairs):
        ((twice, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ConfigError(f"the key `{twice}` is given twice")
    return values


def _place(key: str, layers: Sequence[Places]) -> str:
    keys = outwards(key)
    for wanted in keys:
        for places in reversed(layers):
            nearest = next((k for k in keys if k in places), None)
            # A value with nothing inside it replaces all that earlier layers had there.
            if nearest and (
                nearest == wanted or all(nearest not in outwards(k)[1:] for k in places)
            ):
                return places[nearest]
    return ""


def _load(text: str) -> tuple[Any, dict[str, int]]:
    depth = 0
    for count, event in enumerate(yaml.parse(text, _Loader)):  # the composer recurses unchecked
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        _require_within_limits(event, depth, count // 3, 0)
    loader, lines, size = _Loader(text), {}, 0
    if (root := loader.get_single_node()) is None:
        return None, {}
    for count, (key, depth, name, node) in enumerate(_walk(root, "", 0, root)):
        size += len(key) + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        _require_within_limits(name, depth, count, size)
        lines[key] = name.start_mark.line
    try:
        return loader.construct_document(root), lines
    except (ValueError, LookupError) as error:
        raise _fault(root, f"a value does not fit its tag: {error}") from None


def _walk(node: Any, key: str, depth: int, name: Any) -> Iterator[tuple[str, int, Any, Any]]:
    """Each value with the node that names it, as often as aliases repeat it."""
    if node.tag not in _TAGS:
        raise _fault(node, f"the tag {node.tag.replace(_TAG, '!!')} is not supported")
    yield key, depth, name, node
    if isinstance(node, yaml.SequenceNode):
        for number, item in enumerate(node.value):
            yield from _walk(item, f"{key}[{number}]", depth + 1, item)
    elif isinstance(node, yaml.MappingNode):
        lines: dict[str, int] = {}
        for inner, item in node.value:
            if not isinstance(inner, yaml.ScalarNode):
                raise _fault(inner, "a key must be text; put text that has braces in quotes")
            if (word := inner.value) in lines:
                raise _fault(inner, f"the key `{word}` is given twice, first on line {lines[word]}")
            lines[word] = inner.start_mark.line + 1
            if inner.tag == _TAG + "merge":
                yield from _walk(item, key, depth + 1, name)
            else:
                inner.tag = _TAG + "str"
                yield from _walk(item, join(key, word), depth + 1, inner)


def _require_within_limits(where: Any, depth: int, values: int, size: int) -> None:
    if depth > MAX_DEPTH:
        raise _fault(where, _TOO_DEEP)
    if values > MAX_VALUES or size > 4 * MAX_CONFIG_BYTES:
        raise _fault(where, f"it is too large: the limit is {MAX_VALUES:,} values, aliases and all")


def _fault(where: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=where.start_mark)


def _cause(error: yaml.MarkedYAMLError, text: str) -> str:
    """What cannot be seen in an editor, or else the parser's own words."""
    if "nesting depth" in str(error.problem):  # libyaml looks ahead, and has a limit of its own
        return _TOO_DEEP
    at = error.problem_mark.line if error.problem_mark else 0
    line, *before = text.split("\n")[: at + 1][::-1]
    if isinstance(error, yaml.scanner.ScannerError):
        if line.lstrip(" ").startswith("\t"):
            return "YAML is indented with spaces, and this line has a tab"
        if "\xa0" in "".join([line, *before[:1]]):
            return "this line or the one before has a no-break space; type a plain one"
    if (start := error.context_mark) and start.line != at:
        return f"{error.problem}, {error.context} that starts on line {start.line + 1}"
    return str(error.problem)
