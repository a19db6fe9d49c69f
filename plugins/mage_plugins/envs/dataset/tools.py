"""Gathers a data set's tools: functions, TRL's environment classes, and MCP servers."""

import inspect
import json
import random
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy

from mage_pl import ConfigError, Tool
from mage_pl.support import awaited, plugin_function
from mage_plugins.envs.dataset.mcp_servers import McpServer
from mage_plugins.envs.dataset.rewards import Function, is_async, name_of
from mage_plugins.envs.dataset.search import Corpus

_seeding = threading.Lock()


def described(name: str, function: Function) -> Tool:
    """From its type hints and its docstring."""
    from transformers.utils import chat_template_utils as schemas  # slow

    if not inspect.getdoc(inner := getattr(function, "func", function)):
        raise ConfigError(f"the tool `{name}` has no description: give it a docstring")
    try:
        schema = schemas.get_json_schema(inner)["function"]
    except Exception as error:
        raise ConfigError(
            f"the tool `{name}` needs a type hint for each argument, and a line on each under "
            f"`Args:` in its docstring: {error}"
        ) from None
    parameters = schema["parameters"]
    if inner is not function:  # what a partial has filled in is not the model's to give
        free = inspect.signature(function).parameters.keys() - getattr(function, "keywords", ())
        parameters["properties"] = {k: v for k, v in parameters["properties"].items() if k in free}
        parameters["required"] = [k for k in parameters.get("required", ()) if k in free]
    return Tool(name, schema["description"], json.dumps(parameters, ensure_ascii=False))


def require_distinct(tools: Sequence[Tool]) -> None:
    for tool in tools:
        if not tool.description.strip():
            raise ConfigError(f"the tool `{tool.name}` has no description")
    for name, count in Counter(tool.name for tool in tools).items():
        if count > 1:
            raise ConfigError(f"{count} tools have the name `{name}`")


def gathered(
    given: Sequence[str | Function],
    corpus: Corpus | None,
    servers: Sequence[McpServer],
    seconds: float,
) -> list[tuple[Tool, Function]]:
    """The tools that all episodes share."""
    found = []
    if corpus and "search" not in given:
        raise ConfigError("data.env.corpus is for the `search` tool: add that to data.env.tools")
    for one in given:
        function = _named(one, corpus) if isinstance(one, str) else one
        found.append((described(name_of(one), function), function))
    for server in servers:
        found += [(tool, partial(server.call, tool.name, seconds)) for tool in server.tools()]
    return found


def _named(name: str, corpus: Corpus | None) -> Function:
    if name == "search" and corpus:
        corpus.prepare()
        return corpus.search
    try:
        return plugin_function(name)
    except ConfigError:
        if name == "search":
            raise ConfigError("the `search` tool needs data.env.corpus.path") from None
        raise


class Factory:
    """One of TRL's `environment_factory`. An instance serves one episode at a time.

    Attributes:
        tools: Its public methods, but for `reset` and `get_reward`.
    """

    def __init__(self, given: str | Function) -> None:
        self._make = plugin_function(given) if isinstance(given, str) else given
        try:
            first = self._make()
        except Exception as error:
            raise ConfigError(f"`{name_of(given)}()` raised {error!r}") from error
        self._idle, self.name = [first], type(first).__name__
        methods = dict(inspect.getmembers(type(first), inspect.isfunction))
        if "reset" not in methods:
            raise ConfigError(f"the environment `{self.name}` needs a method `reset`")
        public = [n for n in methods if n[0] != "_" and n not in ("reset", "get_reward")]
        self.tools = [described(name, getattr(first, name)) for name in public]
        self.rewards, self.is_async = "get_reward" in methods, any(map(is_async, methods.values()))

    def check(self, columns: Sequence[str]) -> None:
        try:
            inspect.signature(self._idle[0].reset).bind(**dict.fromkeys(columns))
        except TypeError as error:
            raise ConfigError(
                f"`{self.name}.reset` is called with the row's columns, {list(columns)}: {error}"
            ) from None

    def take(self, row: Mapping[str, Any], seed: int) -> tuple[Any, str]:
        """An instance that has been reset, and the text that it adds to the prompt."""
        try:
            instance = self._idle.pop()
        except IndexError:
            instance = self._make()
        with _seeded(seed):
            text = awaited(instance.reset(**row))
        if not isinstance(text, str | None):
            raise ConfigError(f"`{self.name}.reset` must give text or None, not {text!r:.80}")
        return instance, text or ""

    def give_back(self, instance: Any) -> None:
        self._idle.append(instance)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """So that a task that `reset` draws is the same for a whole group, and in every episode."""
    with _seeding:
        states = random.getstate(), numpy.random.get_state()
        random.seed(seed)
        numpy.random.seed(seed % 2**32)
        try:
            yield
        finally:
            random.setstate(states[0])
            numpy.random.set_state(states[1])
