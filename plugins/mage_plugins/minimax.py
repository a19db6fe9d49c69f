"""Minimax for two-player OpenSpiel games with no chance and nothing hidden."""

import pyspiel
from cachetools import LRUCache, cached


def best_moves(state: pyspiel.State, depth: int | None = None) -> list[int]:
    """The moves of the highest value. Beyond `depth` moves, a game counts as drawn."""
    values = _move_values(state, str(state.get_game()), depth)
    best = max(values.values())
    return [move for move, value in values.items() if value == best]


def _move_values(state: pyspiel.State, game: str, depth: int | None) -> dict[int, float]:
    sign, below = (1, -1)[state.current_player()], depth and depth - 1
    return {move: sign * _value(state.child(move), game, below) for move in state.legal_actions()}


def _position(state: pyspiel.State, game: str, depth: int | None) -> tuple[object, ...]:
    return game, str(state), state.current_player(), depth


@cached(LRUCache(200_000), _position)
def _value(state: pyspiel.State, game: str, depth: int | None) -> float:
    """To the first player."""
    if state.is_terminal() or depth == 0:
        return float(state.player_return(0))
    return (1, -1)[state.current_player()] * max(_move_values(state, game, depth).values())
