"""Jinja templates from a config. They see the values that they are given, and nothing else."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from mage_pl.core.errors import ConfigError, unknown

MAX_CHARACTERS = 10_000_000


def check(name: str, source: str, samples: Sequence[Mapping[str, Any]]) -> None:
    """Refuse a template that is broken, uses a value that `samples` lack, or fails on one."""
    from jinja2 import TemplateSyntaxError, meta, nodes

    try:
        tree = _sandbox().parse(source)
        used = meta.find_undeclared_variables(tree)
    except (TemplateSyntaxError, RecursionError) as error:
        advice = "put literal braces between {% raw %} and {% endraw %}"
        raise ConfigError(f"{name} is not a valid template: {error}; {advice}") from None
    if strange := sorted(used - samples[0].keys()):
        raise ConfigError(f"{name} uses an {unknown('variable', strange[0], samples[0])}")
    if tree.find((nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)):
        raise ConfigError(f"{name} is a template that may read no other file")
    if any(node.attr.startswith("_") for node in tree.find_all(nodes.Getattr)):
        raise ConfigError(f"{name} is a template that may use no attribute that starts with _")
    for sample in samples:
        render(name, source, sample)


def render(name: str, source: str, values: Mapping[str, Any]) -> str:
    pieces, size = [], 0
    try:
        for piece in _compiled(source).generate(values):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_CHARACTERS:
                raise ValueError(f"it writes more than {MAX_CHARACTERS:,} characters")
    except Exception as error:
        raise ConfigError(f"{name} is a template that fails: {error}") from error
    return "".join(pieces)


@lru_cache(256)
def _compiled(source: str) -> Any:
    return _sandbox().from_string(source)


@cache
def _sandbox() -> Any:
    from jinja2 import StrictUndefined  # slow to import, and most runs have no template
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    sandbox = ImmutableSandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True)
    sandbox.globals.clear()
    del sandbox.filters["random"]  # a run must repeat
    sandbox.intercepted_binops = frozenset(("*", "**"))
    sandbox.binop_table.update({"*": _times, "**": lambda a, b: float(a) ** b})
    return sandbox


def _times(a: Any, b: Any) -> Any:
    for text, count in ((a, b), (b, a)):
        if hasattr(text, "__len__") and len(text) * count > MAX_CHARACTERS:
            raise ValueError(f"it writes more than {MAX_CHARACTERS:,} characters")
    return a * b
