"""One game of TextArena, kept from the process's generators and from the network."""

import random
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn
from unittest.mock import patch

from mage_pl import ConfigError
from mage_pl.support import import_extra, unknown

_LISTED = re.compile(r"(?im)(?:available|legal|valid) (?:moves|actions)(?: are)?:(.*)$")
_MOVE = re.compile(r"\[[^\[\]<>]+\]")
_globals = threading.RLock()


class Game:
    """`listed` holds, for each seat, the moves that the game's last messages to it offered."""

    def __init__(self, name: str, kwargs: Mapping[str, Any], players: int, seed: int) -> None:
        self._name, self._library = name, import_extra("textarena", "textarena")
        registry = self._library.envs.registration.ENV_REGISTRY
        if name not in registry:
            raise unknown("TextArena game", name, registry)
        self.listed: dict[int, tuple[str, ...]] = dict.fromkeys(range(players), ())
        self.reseed(seed)
        with self._isolated():
            self._env = self._raw = self._library.make(name, **kwargs)
            self._env.reset(num_players=players, seed=seed % 2**32)
        while isinstance(self._raw, self._library.Wrapper):  # those repeat all earlier messages
            self._raw = self._raw.env

    @property
    def mover(self) -> int:
        return int(self._raw.state.current_player_id)

    def reseed(self, seed: int) -> None:
        numpy = import_extra("numpy", "textarena")
        self._generators = (
            random.Random(seed).getstate(),
            numpy.random.RandomState(seed % 2**32).get_state(),
        )

    def news(self, seat: int) -> str:
        """What a seat was told since it last looked, less its own moves and outdated boards."""
        state, kinds = self._raw.state, self._library.ObservationType
        messages, state.observations[seat] = state.observations[seat], []
        boards = [n for n, (_, _, kind) in enumerate(messages) if kind == kinds.GAME_BOARD]
        lines, offered = [], None
        for n, (sender, text, kind) in enumerate(messages):
            # A few games echo a move with its arguments in the wrong order.
            is_echo = not isinstance(text, str) or (sender, kind) == (seat, kinds.PLAYER_ACTION)
            if is_echo or n in boards[:-1]:
                continue
            if kind == kinds.PLAYER_ACTION:
                text = f"Player {sender}: {text}"
            elif found := _LISTED.findall(text):
                offered = tuple(dict.fromkeys(_MOVE.findall(found[-1])))
            lines.append(text.strip("\n"))
        if offered is not None or not self.erred(seat):
            self.listed[seat] = offered or ()
        return "\n".join(lines)

    def step(self, action: str) -> bool:
        """Whether the game is over."""
        with self._isolated():
            return bool(self._env.step(action)[0])

    def erred(self, seat: int) -> bool:
        """Whether the game refused this seat's last move."""
        state = self._raw.state
        if state.done:
            return bool(state.game_info[seat]["invalid_move"])
        return seat == self.mover and getattr(state, "error_count", 0) > 0

    def rewards(self) -> dict[int, float]:
        """At the end. The game's `reason` is left out, as it often tells the secret."""
        paid = self._raw.state.rewards or {}
        return {seat: float(paid.get(seat, 0.0)) for seat in self.listed}

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        numpy, nltk = import_extra("numpy", "textarena"), import_extra("nltk", "textarena")
        offline = patch.object(nltk, "download", lambda *args, **kwargs: False)
        no_judge = patch.object(self._library.agents, "OpenRouterAgent", self._refuse_judge)
        with _globals, offline, no_judge:
            outer = random.getstate(), numpy.random.get_state()
            random.setstate(self._generators[0])
            numpy.random.set_state(self._generators[1])
            try:
                yield
            finally:
                self._generators = random.getstate(), numpy.random.get_state()
                random.setstate(outer[0])
                numpy.random.set_state(outer[1])

    def _refuse_judge(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ConfigError(f"{self._name} is judged by an online model, and so cannot be played")
