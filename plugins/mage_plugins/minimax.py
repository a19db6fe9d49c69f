"""Minimax for two-player OpenSpiel games with no chance and nothing hidden."""

import pyspiel

_MAX_REMEMBERED = 200_000
_known: dict[tuple[str, str, int, int | None], float] = {}


def best_moves(state: pyspiel.State, depth: int | None = None) -> list[int]:
    """The moves of the highest value. Beyond `depth` moves, a game counts as drawn."""
    values = _move_values(state, str(state.get_game()), depth)
    best = max(values.values())
    return [move for move, value in values.items() if value == best]


def _move_values(state: pyspiel.State, game: str, depth: int | None) -> dict[int, float]:
    sign, below = (1, -1)[state.current_player()], depth and depth - 1
    return {move: sign * _value(state.child(move), game, below) for move in state.legal_actions()}


def _value(state: pyspiel.State, game: str, depth: int | None) -> float:
    """To the first player."""
    if state.is_terminal() or depth == 0:
        return float(state.player_return(0))
    key = game, str(state), state.current_player(), depth
    if (value := _known.get(key)) is None:
        value = (1, -1)[state.current_player()] * max(_move_values(state, game, depth).values())
        if len(_known) >= _MAX_REMEMBERED:
            _known.clear()
        _known[key] = value
    return value
