"""Tic-Tac-Toe, in words."""

from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean

import pyspiel

from mage_pl import Observation, Outcome, Task
from mage_plugins.envs.shared.spiel import SpielGame, load_game
from mage_plugins.minimax import best_moves

_WIN = 10.0


@dataclass(kw_only=True)
class TicTacToe(SpielGame):
    """Tic-Tac-Toe. A win pays 10, a draw 0, and a loss or running out of turns -10."""

    game = "tic_tac_toe"
    notes = ("won", "lost", "drew")
    seats: tuple[int, ...] = (0, 1)
    max_turns: int = 8

    def rules(self, task: Task) -> str:
        return (
            "Tic-Tac-Toe. Take turns to mark a free cell, named by its number. Three marks in a "
            f"row, column or diagonal win. X moves first. You are {'XO'[task.seat]}."
        )

    def _observe(self, state: pyspiel.State, seat: int) -> Observation:
        actions = tuple(map(str, state.legal_actions()))
        board = _board(state)
        return Observation(_their_move(state, seat) + board, actions, board, forfeit=-_WIN)

    def _outcome(self, state: pyspiel.State, seat: int) -> Outcome:
        result = state.returns()[seat]
        note = "won" if result > 0 else "lost" if result < 0 else "drew"
        text = f"{_their_move(state, seat)}{_board(state)}\nYou {note}"
        approved = _minimax_share(tuple(state.history()), seat)
        metrics = {"minimax_moves": approved, "lost": float(result < 0)}
        return Outcome(text, _WIN * result, result > 0, note, metrics=metrics)


@lru_cache(2**16)
def _minimax_share(moves: tuple[int, ...], seat: int) -> float:
    """The share of the seat's moves that kept the game's value."""
    state, approved = load_game("tic_tac_toe").new_initial_state(), []
    for move in moves:
        if state.current_player() == seat:
            approved.append(move in best_moves(state))
        state.apply_action(move)
    return fmean(approved)


def _their_move(state: pyspiel.State, seat: int) -> str:
    moves = state.history()
    return f"They: {moves[-1]}\n" if moves and len(moves) % 2 == seat else ""


def _board(state: pyspiel.State) -> str:
    marks = {cell: "XO"[turn % 2] for turn, cell in enumerate(state.history())}
    cells = [marks.get(cell, str(cell)) for cell in range(9)]
    return "\n".join(" ".join(cells[row : row + 3]) for row in (0, 3, 6))
