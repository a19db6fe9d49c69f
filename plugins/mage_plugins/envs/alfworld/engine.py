"""ALFWorld's engine. It runs in a worker process only.

A request holds a game and all the commands so far, so a worker keeps nothing that its replacement
would need.
"""

import copy
import gc
import json
import os
import pickle
import tempfile
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any


class Engine:
    """Plays any number of games with one copy of the planner: a reset loads a game into it."""

    def __init__(self) -> None:
        gc.set_threshold(100_000)  # a load makes objects by the million
        os.environ["ALFWORLD_DATA"] = tempfile.gettempdir()  # the import makes it, if it is missing
        textworld = import_module("textworld")
        self._named = import_module("alfworld.agents.environment.alfred_tw_env").AlfredDemangler
        self._infos = textworld.EnvInfos(won=True, admissible_commands=True)
        self._blank = import_module("textworld.envs").PddlEnv(self._infos)
        self._games: dict[str, Any] = {}
        self._position: tuple[str, list[str]] = ("", [])
        self._skip_repeated_work()

    def scene(self, game: str, commands: list[str]) -> dict[str, Any]:
        """What is seen after these commands. It starts over only if it has to."""
        last_game, done = self._position
        if game != last_game or commands[: len(done)] != done:
            self._state, done = self._game(game).reset(), []
        for command in commands[len(done) :]:
            self._state, _, _ = self._game(game).step(command)
        self._position, state = (game, commands), self._state
        return {"text": state.feedback, "commands": state.admissible_commands, "won": state.won}

    def plan(self, game: str) -> list[str]:
        """The planner's way to win. It knows where everything is."""
        engine, self._position = self._game(game), ("", [])
        self._infos.policy_commands = True
        try:
            return list(engine.reset().policy_commands)
        finally:
            self._infos.policy_commands = False

    def _game(self, path: str) -> Any:
        if path not in self._games:
            with open(path, "rb") as file:
                data = json.load(file)
            self._games[path] = self._named(copy.copy(self._blank))
            self._games[path].load(data)
        return self._games[path]

    def _skip_repeated_work(self) -> None:
        """The engine spends most of its time parsing the same texts, and copying constants."""
        planner: Any = import_module("fast_downward")
        translate = cache(planner.pddl2sas)
        # The optimized translation serves planning alone.
        planner.pddl2sas = lambda domain, problem, verbose=False, optimize=False: translate(
            domain, problem, False, optimize and self._infos.policy_commands
        )
        rule = import_module("textworld.logic").Rule
        rule.parse_conjunctive_query = cache(rule.parse_conjunctive_query)
        grammar: Any = import_module("textworld.envs.pddl.textgen")
        grammar._parse_and_convert = _cached_copies(grammar._parse_and_convert)
        grammar.copy_context = lambda context: (
            context | {name: dict(context[name]) for name in ("variables", "mapping")}
        )


def _cached_copies(function: Callable[..., Any]) -> Callable[..., Any]:
    frozen = cache(lambda *args, **kwargs: pickle.dumps(function(*args, **kwargs)))
    return lambda *args, **kwargs: pickle.loads(frozen(*args, **kwargs))


_engine = cache(Engine)


def answer(game: str, commands: list[str] | None) -> Any:
    """The scene after these commands, or with `None` the plan."""
    return _engine().plan(game) if commands is None else _engine().scene(game, commands)
