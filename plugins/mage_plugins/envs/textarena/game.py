"""One game of TextArena, kept from the process's generators and from the network."""

import io
import logging
import random
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any, NoReturn
from unittest.mock import patch

from mage_pl import ConfigError
from mage_pl.support import import_extra, unknown
from mage_plugins.envs.shared.boards import unpainted
from mage_plugins.envs.textarena import mends

log = logging.getLogger(__name__)
_MAX_CHARACTERS = 4000
_LISTED = re.compile(r"(?im)\b(?:available|legal|valid) (?:moves|actions)(?: are)?:(.*)$")
_MOVE = re.compile(r"\[[^\[\]<>]+\]")
_globals = threading.RLock()


class Game:
    """`listed` holds, for each seat, the moves that it was last offered."""

    def __init__(self, name: str, kwargs: Mapping[str, Any], players: int, seed: int) -> None:
        self._name, self._library = name, import_extra("textarena", "textarena")
        registry = self._library.envs.registration.ENV_REGISTRY
        if name not in registry:
            raise unknown("TextArena game", name, registry)
        self.listed: dict[int, tuple[str, ...]] = dict.fromkeys(range(players), ())
        self._standing = dict(self.listed)  # what its rules list for every turn
        self._blanks = dict.fromkeys(self.listed, 0)  # unreadable replies in a row that it took
        self._forfeiter: int | None = None
        self.reseed(seed)
        with self._isolated():
            self._env = self._raw = self._library.make(name, **kwargs)
            while isinstance(self._raw, self._library.Wrapper):  # those repeat earlier messages
                self._raw = self._raw.env
            mends.mend_setup(self._raw)
            self._env.reset(num_players=players, seed=seed % 2**32)
        several = self._library.TwoPlayerState | self._library.FFAMultiPlayerState
        if players == 1 and isinstance(self._raw.state, several):
            raise ConfigError(f"{name} has a second player: set data.env.players to 2")
        mends.mend(self._raw)
        self.forfeit = mends.lowest_reward(self._raw) if players == 1 else -1.0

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
                if kind == kinds.PROMPT:
                    self._standing[seat] = offered
            lines.append(text.strip("\n"))
        news = unpainted("\n".join(lines))
        if offered is not None or not self.erred(seat):
            self.listed[seat] = mends.moves(self._raw, seat, news, offered or self._standing[seat])
        return news

    def step(self, action: str, *, listed: bool) -> bool:
        """Whether the game is over. A move that was `listed` is never taken for nonsense."""
        seat, state = self.mover, self._raw.state
        try:
            with self._isolated():
                over = bool(self._env.step(action if len(action) <= _MAX_CHARACTERS else "")[0])
        except Exception as error:
            if isinstance(error, ConfigError) or listed:
                raise
            log.warning("%s could not read a reply: %r", self._name, error)
            self._forfeiter = seat
            return True
        self._blanks[seat] = 0 if action or self.erred(seat) else self._blanks[seat] + 1
        # Some games take anything for a move, and some go on for ever once a player is out.
        is_out = state.game_info[seat]["invalid_move"] and not (listed and len(self.listed) == 1)
        if is_out or self._blanks[seat] > 1:
            self._forfeiter = seat
        return over or self._forfeiter is not None

    def erred(self, seat: int) -> bool:
        """Whether the game refused this seat's last move."""
        state = self._raw.state
        if state.done or self._forfeiter is not None:
            return bool(state.game_info[seat]["invalid_move"]) or seat == self._forfeiter
        return seat == self.mover and getattr(state, "error_count", 0) > 0

    def rewards(self) -> dict[int, float]:
        """At the end. The game's `reason` is left out, as it often tells the secret."""
        paid = self._raw.state.rewards or {}
        rewards = {seat: float(paid.get(seat, 0.0)) for seat in self.listed}
        if (out := self._forfeiter) is None:
            return rewards
        # Else nonsense would keep the progress so far, which playing on might lose.
        return dict.fromkeys(rewards, 1.0) | {out: min(rewards[out], self.forfeit)}

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        numpy, nltk = import_extra("numpy", "textarena"), import_extra("nltk", "textarena")
        offline = patch.object(nltk, "download", lambda *args, **kwargs: False)
        no_judge = patch.object(self._library.agents, "OpenRouterAgent", self._refuse_judge)
        with _globals, offline, no_judge, redirect_stdout(io.StringIO()):  # some print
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
