"""Resolves a config's `${...}` with OmegaConf, once it is sure that the result is small."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from operator import getitem
from typing import Any, cast

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from omegaconf.resolvers import oc

from mage_pl.config.trees import Key, Tree, leaves
from mage_pl.core.errors import SettingError
from mage_pl.files.limits import MAX_CONFIG_BYTES, MAX_DEPTH, MAX_VALUES

_Key = tuple[str, ...]
_MAX_IN_A_VALUE = 100
_OPENING = re.compile(r"(?<!\\)\$\{")
_REFERENCE = re.compile(r"(?<!\\)\$\{\s*+(?:oc\.select:\s*+)?(\.*+)([\w.\[\]-]++)\s*+[},]")


def resolve(tree: Tree) -> Tree:
    if "${" not in str(tree):  # OmegaConf is slow
        return tree
    with _checked(tree):
        return cast(Tree, OmegaConf.to_container(OmegaConf.create(tree), resolve=True))


def select(tree: Tree, key: str) -> Any:
    """One resolved value."""
    with _checked(tree):
        return _plain(OmegaConf.select(OmegaConf.create(tree), key))


def from_variables(tree: Tree) -> dict[Key, tuple[str, Any]]:
    """Each value that reads an environment variable, however indirectly: as typed, and resolved."""
    if "oc.env" not in str(tree):
        return {}
    config, reads = OmegaConf.create(tree), []
    found: dict[Key, tuple[str, Any]] = {}

    def reading(*args: Any) -> Any:
        reads.append(args)
        return oc.env(*args)

    OmegaConf.register_resolver("oc.env", reading, replace=True)
    try:
        for key, typed in leaves(tree):
            reads.clear()
            value = _plain(reduce(getitem, key, config)) if "${" in str(typed) else typed
            found |= {key: (typed, value)} if reads else {}
    finally:
        OmegaConf.register_resolver("oc.env", oc.env, replace=True)
    return found


def literal(value: Any) -> Any:
    """A resolved tree, escaped so that resolving it again gives it back."""
    if isinstance(value, Mapping):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return re.sub(r"(?<!\\)(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _plain(value: Any) -> Any:
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


@contextmanager
def _checked(tree: Tree) -> Iterator[None]:
    size = 0
    for count, (key, text) in enumerate(_expanded(tree, tree, (), ())):
        size += len(text)
        if count > 2 * MAX_VALUES or size > 4 * MAX_CONFIG_BYTES:
            raise SettingError(key, f"{key}: the config is too large, with its interpolations")
    try:
        yield
    except OmegaConfBaseException as error:
        key, cause = str(error.full_key), str(error).partition("\n")[0]
        raise SettingError(key, f"{key}: {cause}; write \\${{ for the text itself") from error


def _expanded(tree: Tree, value: Any, at: _Key, via: tuple[_Key, ...]) -> Iterator[tuple[str, str]]:
    """Each value's text, as often as references repeat it, with the key that it ends up in."""
    key, text = ".".join(via[0] if via else at), value if isinstance(value, str) else ""
    if at in via:  # a cycle, which OmegaConf will report
        return
    if len(via) > MAX_DEPTH or len(_OPENING.findall(text)) > _MAX_IN_A_VALUE:
        raise SettingError(key, f"{key}: it takes too many interpolations")
    yield key, text
    for name, item in _items(value).items():
        yield from _expanded(tree, item, (*at, name), via)
    for dots, path in _REFERENCE.findall(text):
        target = (*(at[: -len(dots)] if dots else ()), *re.findall(r"[\w-]+", path))
        found: Any = tree
        for name in target:
            found = _items(found).get(name)
        yield from _expanded(tree, found, target, (*via, at))


def _items(value: Any) -> Mapping[str, Any]:
    if isinstance(value, list):
        return {str(number): item for number, item in enumerate(value)}
    return {str(k): v for k, v in value.items()} if isinstance(value, dict) else {}
