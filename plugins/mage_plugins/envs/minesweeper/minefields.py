"""Minesweeper's boards, and what their numbers give away."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import permutations, product

from mage_pl import Split
from mage_plugins.envs.shared.levels import split_of

_ATTEMPTS = 200


@dataclass
class Board:
    """Cells are numbered by rows. `opened` holds each open cell's count of mines beside it."""

    rows: int
    columns: int
    mines: frozenset[int] = frozenset()
    opened: dict[int, int] = field(default_factory=dict)
    flags: set[int] = field(default_factory=set)

    @property
    def cells(self) -> range:
        return range(self.rows * self.columns)

    @property
    def is_clear(self) -> bool:
        return len(self.opened) + len(self.mines) == len(self.cells)

    def beside(self, cell: int) -> frozenset[int]:
        return _neighbours(self.rows, self.columns)[cell]

    def lay(self, count: int, among: Sequence[int], split: Split, draws: random.Random) -> None:
        """Mines that lie as in no other split, unless there are too few ways to lay them."""
        for _ in range(_ATTEMPTS):
            self.mines = frozenset(draws.sample(among, count))
            if split_of(self.rows, self.columns, *sorted(self.mines)) == split:
                return

    def open(self, cell: int) -> int:
        """Open a safe cell, and all around each zero. Returns how many were opened."""
        before, pending = len(self.opened), [cell]
        while pending:
            if (cell := pending.pop()) not in self.opened:
                self.opened[cell] = len(self.beside(cell) & self.mines)
                self.flags.discard(cell)
                pending += () if self.opened[cell] else self.beside(cell)
        return len(self.opened) - before


def risks(board: Board, count: int) -> dict[int, float]:
    """Each cell's rough chance of a mine, where `board` holds only what a player has seen.

    0 and 1 are certain.
    """
    known = dict.fromkeys(board.opened, 0.0) | dict.fromkeys(board.mines, 1.0)
    clues = {board.beside(cell): number for cell, number in board.opened.items()}
    clues[frozenset(board.cells)] = count
    while True:
        clues = _without(clues, known)
        rests = {b - a: clues[b] - clues[a] for a, b in permutations(clues, 2) if a < b}
        settled = {
            cell: float(number > 0)
            for cells, number in (clues | rests).items()
            if number in (0, len(cells))
            for cell in cells
        }
        if not settled:
            break
        known |= settled
    guesses = {
        cell: max(number / len(cells) for cells, number in clues.items() if cell in cells)
        for cell in board.cells
        if cell not in known
    }
    return known | guesses


def _without(
    clues: Mapping[frozenset[int], int], known: Mapping[int, float]
) -> dict[frozenset[int], int]:
    """The clues, as they bear on the other cells."""
    return {
        rest: number - int(sum(known.get(cell, 0) for cell in cells))
        for cells, number in clues.items()
        if (rest := cells.difference(known))
    }


@lru_cache(16)
def _neighbours(rows: int, columns: int) -> list[frozenset[int]]:
    return [
        frozenset(
            r * columns + c
            for r, c in product(range(row - 1, row + 2), range(column - 1, column + 2))
            if 0 <= r < rows and 0 <= c < columns and (r, c) != (row, column)
        )
        for row, column in product(range(rows), range(columns))
    ]
