"""What OpenSpiel games share: the turn loop, the seats and the opponent."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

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
from mage_plugins.envs.shared.boards import require_seats

load_game = cache(pyspiel.load_game)


class SpielGame(Environment):
    """Subclasses are dataclasses that put a game into words.

    The task's opponent plays every other seat. All chance events are part of the start.

    Attributes:
        game: OpenSpiel's name for it, with any parameters.
    """

    game: str

    def __post_init__(self) -> None:
        require_positive(self, "max_turns", "reward_scale")
        require_seats(self.seats, load_game(self.game).num_players())

    def check(self, opponents: Sequence[Opponent]) -> None:
        players = load_game(self.game).num_players()
        if not opponents and players > 1:
            raise ConfigError(f"{self.game} needs opponents: set data.population")
        for opponent in opponents:
            if not opponent.player.plays(self.game) or (opponent.player.reads and players != 2):
                raise ConfigError(f"the opponent '{opponent.name}' cannot play {self.game}")

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        player = task.opponent.player if task.opponent else None
        state, paid = load_game(self.game).new_initial_state(), 0.0
        try:
            while not state.is_terminal():
                if state.is_chance_node():
                    action = start.choice(*zip(*state.chance_outcomes(), strict=True))
                elif state.current_player() == task.seat:
                    seen = self._observe(state, task.seat)
                    if earned := state.player_return(task.seat) - paid:
                        seen, paid = replace(seen, reward=earned), paid + earned
                    action = _move(state, seen, (yield seen))
                elif player and player.reads:
                    seen = replace(self._observe(state, 1 - task.seat), for_opponent=True)
                    action = _move(state, seen, (yield seen) or luck.choice(seen.actions))
                else:
                    assert player is not None
                    action = player.act(state, luck)
                    if action not in state.legal_actions():
                        raise ValueError(f"the opponent made the illegal move {action!r}")
                state.apply_action(action)
        except GeneratorExit:  # the agent ran out of turns, perhaps before the opponent's first
            if player:
                player.finish(state)
            raise
        outcome = self._outcome(state, task.seat)
        if player:
            player.finish(state)
            if player.reads:
                outcome = replace(outcome, opponent=self._outcome(state, 1 - task.seat))
        return replace(outcome, reward=outcome.reward - paid) if paid else outcome

    def person(
        self, task: Task, ask: Callable[[Observation], str], show: Callable[[str], None]
    ) -> Player:
        if load_game(self.game).num_players() != 2:
            raise ConfigError(f"{self.game} is not a game for two")
        show(self.rules(replace(task, seat=1 - task.seat)))
        return _Person(self, 1 - task.seat, ask, show)

    @abstractmethod
    def _observe(self, state: pyspiel.State, seat: int) -> Observation:
        """What the agent sees. Its `actions` name `state.legal_actions()`, in order."""

    @abstractmethod
    def _outcome(self, state: pyspiel.State, seat: int) -> Outcome:
        """The end. Its `reward` is the whole game's, with what earlier moves earned."""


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
        if state.is_terminal():
            self.show(self.game._outcome(state, self.seat).text + "\n")


def _move(state: pyspiel.State, seen: Observation, action: str) -> int:
    return int(state.legal_actions()[seen.actions.index(action)])
