"""TextArena's games for one or two players, played offline."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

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
    require_range,
)
from mage_pl.support import derive, without_markdown
from mage_plugins.envs.shared.boards import require_seats, require_sides
from mage_plugins.envs.textarena.game import Game
from mage_plugins.players import RandomPlayer

_MAX_SIDE = 64
_MAX_OPPONENT_MOVES = 10_000


@dataclass(frozen=True)
class Position:
    """What a scripted opponent is shown. It answers with a move's text, or its index in `moves`."""

    text: str
    moves: tuple[str, ...]

    def legal_actions(self) -> list[int]:
        if not self.moves:
            raise ConfigError(
                "this TextArena game lists no moves for a scripted opponent to choose from; "
                "set data.env.actions, or make the opponent a model"
            )
        return list(range(len(self.moves)))


@dataclass(kw_only=True)
class TextArena(Environment):
    """A TextArena game for one player, or for two against the task's opponent.

    Args:
        id: Its registered id.
        kwargs: Passed to `textarena.make`.
        players: 1 or 2.
        seats: Those from which a task draws the agent's; empty for all.
        actions: The moves to list, where the game lists none.
        max_turns: The agent's replies in a game.
        reward_scale: Training multiplies rewards by this.
    """

    notes = ("won", "lost", "drew")
    takes_any_reply = True
    id: str = "GuessTheNumber-v0"
    kwargs: dict[str, Any] = field(default_factory=dict)
    players: int = 1
    seats: tuple[int, ...] = ()
    actions: tuple[str, ...] = ()
    max_turns: int = 100
    reward_scale: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "max_turns", "reward_scale")
        require_range(self, "players", low=1, high=2)
        require_sides(self.id, self.kwargs, _MAX_SIDE)
        self.seats = self.seats or tuple(range(self.players))
        require_seats(self.seats, self.players)

    def prepare(self) -> None:
        self._first_moves()

    def _first_moves(self) -> tuple[str, ...]:
        try:
            game = Game(self.id, self.kwargs, self.players, seed=0)
            return self._observe(game, game.mover).actions
        except ConfigError:
            raise
        except Exception as error:  # its games refuse settings in every way
            cause = f"{type(error).__name__}: {error}"
            if "nltk" in cause.lower():
                cause = (
                    "it needs NLTK's data, which is never downloaded unasked; run: "
                    "python -m nltk.downloader words averaged_perceptron_tagger_eng"
                )
            raise ConfigError(
                f"cannot start {self.id} with players={self.players}: {cause}"
            ) from error

    def check(self, opponents: Sequence[Opponent]) -> None:
        if self.players == 2 and not opponents:
            raise ConfigError(f"{self.id} for two players needs opponents: set data.population")
        for opponent in opponents:
            if not _plays(opponent.player, self.id):
                raise ConfigError(f"the opponent '{opponent.name}' cannot play {self.id}")
            if self.players == 2 and type(opponent.player) is RandomPlayer:
                Position("", self._first_moves()).legal_actions()  # refuses a game that lists none

    def rules(self, task: Task) -> str:
        """None: a game's prompt depends on its start, and so opens the first observation."""
        return ""

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        game = Game(self.id, self.kwargs, self.players, start.seed())
        game.reseed(luck.seed())
        history = 0
        over = yield from self._opponents_moves(game, task, luck)
        while not over:
            seen = self._observe(game, task.seat)
            history = derive(history, seen.text)
            action = yield replace(seen, anchor=str(history), forfeit=game.forfeit)
            history = derive(history, action)
            over = game.step(_as_move(action), listed=action in seen.actions)
            over = over or (yield from self._opponents_moves(game, task, luck))
        outcome = self._outcome(game, task.seat)
        if self.players == 1 or not task.opponent:
            return outcome
        theirs = self._outcome(game, 1 - task.seat)
        task.opponent.player.finish(Position(theirs.text, ()))
        return replace(outcome, opponent=theirs if task.opponent.player.reads else None)

    def _opponents_moves(
        self, game: Game, task: Task, luck: Chance
    ) -> Generator[Observation, str, bool]:
        """Play until it is the agent's turn. Gives whether the game is over."""
        for _ in range(_MAX_OPPONENT_MOVES):
            if game.mover == task.seat:
                return False
            if self.players == 1 or task.opponent is None:
                raise ConfigError(f"{self.id} has a second player: set data.env.players to 2")
            seen, player = self._observe(game, game.mover), task.opponent.player
            if player.reads:
                move = yield replace(seen, for_opponent=True)
                move = _as_move(move) or luck.choice(seen.actions or ("",))
            else:
                move = player.act(Position(seen.text, seen.actions), luck)
            move = move if isinstance(move, str) else seen.actions[move]
            if game.step(move, listed=move in seen.actions or not player.reads):
                return True
        raise RuntimeError(f"the opponent made {_MAX_OPPONENT_MOVES} moves in a row")

    def _observe(self, game: Game, seat: int) -> Observation:
        text = game.news(seat)
        return Observation(text, game.listed[seat] or self.actions, invalid=game.erred(seat))

    def _outcome(self, game: Game, seat: int) -> Outcome:
        rewards = game.rewards()
        if self.players == 1:
            note = "won" if rewards[seat] >= 1 and not game.erred(seat) else "lost"
        else:
            lead = rewards[seat] - rewards[1 - seat]
            note = "won" if lead > 0 else "lost" if lead < 0 else "drew"
        text = f"{game.news(seat)}\nYou {note}.".lstrip("\n")
        return Outcome(text, rewards[seat], note == "won", note, invalid=game.erred(seat))


def _as_move(answer: str) -> str:
    """The games search for a move in brackets, and put brackets around an answer that has none."""
    return answer if "[" in answer else without_markdown(answer)


def _plays(player: Player, game: str) -> bool:
    try:
        return player.plays(game)
    except RuntimeError:  # it asked OpenSpiel, which has no such game
        return False
