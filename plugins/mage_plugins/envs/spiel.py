"""What two-player OpenSpiel games share: the turn loop, the seats and the opponent."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

import pyspiel

from mage_pl import (
    Chance,
    ConfigError,
    Environment,
    Observation,
    Opponent,
    Outcome,
    Play,
    Player,
    Task,
    require_positive,
)

_load_game = cache(pyspiel.load_game)


@dataclass(kw_only=True)
class SpielGame(Environment):
    """A game whose chance events are all part of the start. Subclasses put it into words."""

    game: ClassVar[str]
    seats: tuple[int, ...] = (0, 1)

    def __post_init__(self) -> None:
        require_positive(self, "max_turns", "reward_scale")
        if sorted(self.seats) not in ([0], [1], [0, 1]):
            raise ConfigError(f"seats must be [0], [1] or [0, 1], got {list(self.seats)}")

    def check(self, opponents: Sequence[Opponent]) -> None:
        if not opponents:
            raise ConfigError(f"{self.game} needs opponents: set data.population")
        for opponent in opponents:
            if not opponent.player.plays(self.game):
                raise ConfigError(f"the opponent '{opponent.name}' cannot play {self.game}")

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        assert task.opponent is not None
        state = _load_game(self.game).new_initial_state()
        while not state.is_terminal():
            if state.is_chance_node():
                action = start.choice(*zip(*state.chance_outcomes(), strict=True))
            elif state.current_player() == task.seat:
                seen = self._observe(state, task.seat)
                action = _move(state, seen, (yield seen))
            else:
                action = task.opponent.player.act(state, luck)
                if action not in state.legal_actions():
                    raise ValueError(f"the opponent made the illegal move {action!r}")
            state.apply_action(action)
        task.opponent.player.finish(state)
        return self._outcome(state, task.seat)

    def person(
        self, task: Task, ask: Callable[[Observation], str], show: Callable[[str], None]
    ) -> Player:
        show(self.rules(replace(task, seat=1 - task.seat)))
        return _Person(self, 1 - task.seat, ask, show)

    @abstractmethod
    def _observe(self, state: pyspiel.State, seat: int) -> Observation:
        """What the agent sees. Its `actions` name `state.legal_actions()`, in order."""

    @abstractmethod
    def _outcome(self, state: pyspiel.State, seat: int) -> Outcome: ...


@dataclass
class _Person(Player):
    game: SpielGame
    seat: int
    ask: Callable[[Observation], str]
    show: Callable[[str], None]

    def act(self, state: pyspiel.State, luck: Chance) -> int:
        seen = self.game._observe(state, self.seat)
        return _move(state, seen, self.ask(seen))

    def finish(self, state: pyspiel.State) -> None:
        self.show(self.game._outcome(state, self.seat).text + "\n")


def _move(state: pyspiel.State, seen: Observation, action: str) -> int:
    return int(state.legal_actions()[seen.actions.index(action)])
