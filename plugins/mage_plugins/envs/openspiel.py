"""Any turn-based OpenSpiel game, in OpenSpiel's own words."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import pyspiel

from mage_pl import ConfigError, Observation, Outcome, Task
from mage_pl.support import unknown
from mage_plugins.envs.shared.boards import require_actions, require_sides, unpainted
from mage_plugins.envs.shared.spiel import SpielGame, load_game

_MAX_SIDE = 64
_PARAMETER = re.compile(r"(\w+)\s*=\s*([-+]?\d{1,99})")
_SIDES = dict.fromkeys(("m", "n", "num_houses_per_player"), "side")
_Type = pyspiel.GameType


@dataclass(kw_only=True)
class OpenSpiel(SpielGame):
    """Any turn-based OpenSpiel game. The task's opponent plays every other seat.

    Args:
        game: Its name, with any parameters, as in `leduc_poker(players=3)`.
        description: The rules in words, for the prompt. OpenSpiel has none.
        view: Which of its own strings the agent sees. `auto` is the information state where the
            game hides something, and else the observation.
        seats: Those from which a task draws the agent's; empty for all.
        success_above: A game counts as won if it pays more than this.
        max_turns: The agent's replies in a game.
        reward_scale: Training multiplies rewards by this.
    """

    notes = ("won", "lost", "drew")
    forfeit_unknown = True  # where its utility has no bound
    game: str = "leduc_poker"
    description: str = ""
    view: Literal["auto", "observation", "information_state"] = "auto"
    seats: tuple[int, ...] = ()
    success_above: float = 0.0
    max_turns: int = 100
    reward_scale: float = 1.0

    def __post_init__(self) -> None:
        game = _turn_based(self.game)
        self.seats = self.seats or tuple(range(game.num_players()))
        super().__post_init__()
        self._view = self._choose_view(game.get_type())
        # Stalling pays as the worst loss does: else it would beat playing a bad position.
        self._forfeit = min(game.min_utility(), 0.0) if math.isfinite(game.min_utility()) else None

    def rules(self, task: Task) -> str:
        game = load_game(self.game)
        seat = f"You are player {task.seat}." if game.num_players() > 1 else ""
        return f"{self.description.strip() or game.get_type().long_name + '.'} {seat}".strip()

    def _observe(self, state: pyspiel.State, seat: int) -> Observation:
        return Observation(self._seen(state, seat), _actions(state), forfeit=self._forfeit)

    def _outcome(self, state: pyspiel.State, seat: int) -> Outcome:
        reward = state.returns()[seat]
        won = reward > self.success_above
        drew = reward == self.success_above and state.num_players() > 1
        note = "won" if won else "drew" if drew else "lost"
        text = f"{self._seen(state, seat)}\nYou {note}. Reward: {reward:g}"
        return Outcome(text, reward, won, note)

    def _seen(self, state: pyspiel.State, seat: int) -> str:
        return unpainted(getattr(state, f"{self._view}_string")(seat)).strip("\n")

    def _choose_view(self, kind: pyspiel.GameType) -> str:
        views = ["information_state", "observation"]
        if self.view != "auto":
            views = [self.view]
        elif kind.information == _Type.Information.PERFECT_INFORMATION:
            views.reverse()
        for view in views:
            if getattr(kind, f"provides_{view}_string"):
                return view
        raise ConfigError(f"{self.game} has no {' or '.join(views)} string to show a player")


def _turn_based(name: str) -> pyspiel.Game:
    if (short := name.partition("(")[0]) not in pyspiel.registered_names():
        raise unknown("game", short, pyspiel.registered_names())
    for key, number in _PARAMETER.findall(name):  # games may nest, and repeat a key
        require_sides(name, {_SIDES.get(key, key): int(number)}, _MAX_SIDE, least=1)
    try:
        game = load_game(name)
        require_actions(name, game.num_distinct_actions())
        game.new_initial_state()
    except (RuntimeError, ValueError, LookupError, MemoryError) as error:
        raise ConfigError(f"OpenSpiel cannot load {name}: {error}") from None
    kind = game.get_type()
    if kind.dynamics == _Type.Dynamics.SIMULTANEOUS:
        raise ConfigError(
            f"the players of {name} move at the same time; to have them take turns unseen, "
            f"set game to turn_based_simultaneous_game(game={name}{'' if '(' in name else '()'})"
        )
    if kind.dynamics != _Type.Dynamics.SEQUENTIAL:
        raise ConfigError(f"{name} is not a turn-based game")
    if kind.chance_mode == _Type.ChanceMode.SAMPLED_STOCHASTIC:
        raise ConfigError(f"{name} draws from a generator of its own, so a seed cannot repeat it")
    return game


def _actions(state: pyspiel.State) -> tuple[str, ...]:
    """Where the game gives two moves one name, or a move none, its number is added."""
    names = {a: " ".join(state.action_to_string(a).split()) for a in state.legal_actions()}
    counts = Counter(names.values())
    return tuple(n if n and counts[n] == 1 else f"{n} #{a}".strip() for a, n in names.items())
