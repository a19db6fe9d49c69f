"""Minesweeper, by LaMer's rules or by ORBIT's."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mage_pl import (
    Chance,
    ConfigError,
    Environment,
    Observation,
    Outcome,
    Play,
    Task,
    require_range,
)
from mage_plugins.envs.minesweeper.minefields import Board, risks
from mage_plugins.envs.shared.word_games import UNREADABLE


class _Variant(NamedTuple):
    side: int
    mines: int
    turns: int
    spared: int  # cells that must hold no mine
    first: int  # the number of the first row and column
    closed: str
    zero: str
    verbs: tuple[str, ...]
    action: str
    pattern: re.Pattern[str]
    rules: str


_CELL = r"\(?\s*(?P<row>-?[0-9]{1,9})[\s,]+(?P<column>-?[0-9]{1,9})\s*\)?"
_VARIANTS = {
    "lamer": _Variant(
        side=6,
        mines=3,
        turns=7,
        spared=2,
        first=1,
        closed="?",
        zero=".",
        verbs=("reveal",),
        action="({row}, {column})",
        pattern=re.compile(_CELL),
        rules="? is closed, . has no mine beside it, a digit counts the mines among its eight "
        "neighbours, and * is a mine. Each turn, open a cell as (row, column), counted from 1.",
    ),
    "orbit": _Variant(
        side=5,
        mines=5,
        turns=8,
        spared=9,
        first=0,
        closed=".",
        zero="0",
        verbs=("reveal", "flag"),
        action="{verb} {row} {column}",
        pattern=re.compile(rf"(?P<verb>reveal|flag)\s*{_CELL}"),
        rules=". is closed, F is a flag, and a digit counts the mines among its eight neighbours. "
        "Each turn, say 'reveal row column', or 'flag row column' to set or lift a flag, counted "
        "from 0. Your first reveal is safe. An unreadable move loses.",
    ),
}
_CLEARED, _SEVERAL, _ONE, _MINE, _WASTED = 10.0, 2.0, 0.5, -0.1, -1.0  # LaMer's pay


@dataclass(kw_only=True)
class Minesweeper(Environment):
    """Minesweeper: open every safe cell. A mine that ends one episode is there in the next.

    Args:
        variant: Whose rules, symbols and rewards to use.
        rows: Null for the variant's: 6 for `lamer`, 5 for `orbit`.
        columns: Null for the variant's: 6 or 5.
        mines: Null for the variant's: 3 or 5.
        max_turns: Null for the variant's: 7 or 8.
    """

    takes_any_reply = True
    variant: Literal["lamer", "orbit"] = "lamer"
    rows: int | None = None
    columns: int | None = None
    mines: int | None = None
    max_turns: int | None = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        require_range(self, "rows", "columns", low=2, high=30)
        require_range(self, "mines", "max_turns", low=1)
        self._style = style = _VARIANTS[self.variant]
        self._shape = rows, columns = self.rows or style.side, self.columns or style.side
        self._mines = self.mines or style.mines
        self._turns = self.max_turns = self.max_turns or style.turns
        if self._mines + style.spared > rows * columns:
            raise ConfigError(
                f"{self._mines} mines do not fit in {rows} x {columns} cells, "
                f"of which `{self.variant}` keeps {style.spared} safe"
            )
        places = [(r + style.first, c + style.first) for r in range(rows) for c in range(columns)]
        self._cells = {place: cell for cell, place in enumerate(places)}
        self.notes = ("won", "lost", *(f"mine at {place}" for place in places))
        self._actions = {
            verb: [style.action.format(verb=verb, row=r, column=c) for r, c in places]
            for verb in style.verbs
        }

    def rules(self, task: Task) -> str:
        return (
            f"Minesweeper, with {self._mines} mines. Open every other cell; a mine ends the "
            f"episode. {self._style.rules} You have {self._turns} turns."
        )

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        draws, lamer = random.Random(start.seed()), self.variant == "lamer"
        board = self._opening(task, draws) if lamer else Board(*self._shape)
        reward, invalid = 0.0, False
        for _ in range(self._turns):
            text, legal = self._drawn(board), self._legal(board)
            reply = yield Observation(text, legal, None, reward, invalid, forfeit=0.0)
            verb, cell = self._read(reply)
            if not verb and not lamer:
                return UNREADABLE
            if cell is None or not _allows(board, verb, cell):
                reward, invalid = _WASTED if lamer else 0.0, True
                continue
            reward, invalid = 0.0, False
            if verb == "flag":
                board.flags ^= {cell}
                continue
            if not board.mines:
                far = [c for c in board.cells if c != cell and c not in board.beside(cell)]
                board.lay(self._mines, far, task.split, draws)
            if cell in board.mines:
                text = f"{self._drawn(board, cell)}\nYou hit a mine."
                return Outcome(text, _MINE if lamer else 0.0, False, self.notes[2 + cell])
            opened = board.open(cell)
            if board.is_clear:
                text = f"{self._drawn(board)}\nYou won."
                return Outcome(text, _CLEARED if lamer else 1.0, True, "won")
            if lamer:
                reward = _SEVERAL if opened > 1 else _ONE
        text = f"{self._drawn(board)}\nYou ran out of turns."
        return Outcome(text, reward, False, "lost", invalid)

    def secrets(self, task: Task, start: Chance) -> Sequence[str]:
        if self.variant == "orbit":  # no mine is laid yet
            return ()
        board = self._opening(task, random.Random(start.seed()))
        return [self._drawn(board, mine) for mine in sorted(board.mines)]

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str:
        """Open the safest cell, by this episode's boards and those of any that began alike."""
        present, known = _symbols(seen[-1][-1].text), Board(*self._shape)
        closed = [cell for cell, symbol in enumerate(present) if symbol == self._style.closed]
        if len(closed) == len(present):
            return self._actions["reveal"][known.rows // 2 * known.columns + known.columns // 2]
        opening = slice(1 if self.variant == "lamer" else 2)
        for episode in (e for e in seen if e[opening] == seen[-1][opening]):
            for cell, symbol in enumerate(_symbols(episode[-1].text)):
                if symbol == "*":
                    known.mines |= {cell}
                elif symbol not in (self._style.closed, "F"):
                    known.opened[cell] = 0 if symbol == self._style.zero else int(symbol)
        risk = risks(known, self._mines)
        # Among safe cells, zeros come first: they may spare turns.
        return self._actions["reveal"][min(closed, key=lambda c: (risk[c], known.opened.get(c, 0)))]

    def _opening(self, task: Task, draws: random.Random) -> Board:
        """LaMer's start: one safe cell is opened, which must leave something to do."""
        laid = Board(*self._shape)
        laid.lay(self._mines, laid.cells, task.split, draws)
        safe = [cell for cell in laid.cells if cell not in laid.mines]
        while True:
            board = Board(*self._shape, laid.mines)
            board.open(draws.choice(safe))
            if not board.is_clear:
                return board

    def _read(self, reply: str) -> tuple[str, int | None]:
        """The verb, or "" if there is none; and the cell, if it is on the board."""
        move = self._style.pattern.fullmatch(" ".join(reply.lower().split()))
        if move is None:
            return "", None
        place = int(move["row"]), int(move["column"])
        return move.groupdict().get("verb", "reveal"), self._cells.get(place)

    def _legal(self, board: Board) -> tuple[str, ...]:
        return tuple(
            action
            for verb, actions in self._actions.items()
            for cell, action in enumerate(actions)
            if _allows(board, verb, cell)
        )

    def _drawn(self, board: Board, hit: int | None = None) -> str:
        style, width = self._style, board.columns
        symbols = [
            "*" if c == hit else "F" if c in board.flags else style.closed for c in board.cells
        ]
        for cell, number in board.opened.items():
            symbols[cell] = str(number) if number else style.zero
        rows = (" ".join(symbols[at : at + width]) for at in board.cells[::width])
        return "\n".join(f"Row {number}: {row}" for number, row in enumerate(rows, style.first))


def _allows(board: Board, verb: str, cell: int) -> bool:
    return cell not in board.opened and (verb == "flag" or cell not in board.flags)


def _symbols(text: str) -> list[str]:
    return [symbol for row in re.findall(r"Row \d+: (.*)", text) for symbol in row.split()]
