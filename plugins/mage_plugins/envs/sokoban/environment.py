"""Sokoban, as MAGE and LaMer play it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

from mage_pl import (
    Chance,
    ConfigError,
    Environment,
    Observation,
    Outcome,
    Play,
    Split,
    Task,
    require_range,
)
from mage_pl.support import user_path
from mage_plugins.envs.shared import grids, levels
from mage_plugins.envs.shared.grids import MOVES, Hints, Plan
from mage_plugins.envs.sokoban.generator import Recipe
from mage_plugins.envs.sokoban.level_files import read_levels
from mage_plugins.envs.sokoban.rooms import MAX_SIDE, Level, drawn, moved
from mage_plugins.envs.sokoban.solver import is_lost, shortest

log = logging.getLogger(__name__)
_MOVES_A_TURN = 3
_ACTIONS = tuple(
    grids.spelt("".join(moves))
    for count in range(1, _MOVES_A_TURN + 1)
    for moves in product(MOVES, repeat=count)
)
_MOVE, _SOLVED = -0.1, 10.0
_SEARCH_LIMIT = 500_000


@dataclass(kw_only=True)
class Sokoban(Environment):
    """Sokoban: push every box onto a target. Levels are generated, or read from files.

    Args:
        path: A Boxoban or XSB file, or a folder of them; null for generated levels.
        max_turns: Turns in an episode, each of up to three moves.
        hints: A hint's moves are `shown` in the first observation, or `played` for the agent.
        rows: Of a generated room, with its walls.
        columns: Of a generated room, with its walls.
        boxes: In a generated room.
        solution_moves: The least and the most moves of a generated level's shortest solution.
        train_levels: Generated levels to train on.
        held_out_levels: Generated levels for validation, and as many for tests.
    """

    notes = ("won", "stuck", "lost")
    takes_any_reply = True
    gives_hints = True
    path: str | None = None
    max_turns: int = 7
    hints: Hints = "shown"
    rows: int = 6
    columns: int = 6
    boxes: int = 2
    solution_moves: tuple[int, int] = (5, 21)
    train_levels: int = 100_000
    held_out_levels: int = 256

    def __post_init__(self) -> None:
        require_range(self, "rows", "columns", low=3, high=MAX_SIDE)
        require_range(self, "max_turns", "boxes", "train_levels", "held_out_levels", low=1)
        grids.require_span(self, "solution_moves", 1, 1000)
        self._recipe = Recipe(self.rows, self.columns, self.boxes, self.solution_moves)
        self._source = None if self.path is None else user_path(self.path)
        inside = (self.rows - 2) * (self.columns - 2)
        if 2 * self.boxes >= inside or self.boxes > self.solution_moves[1]:
            raise ConfigError(f"there is no level {self._recipe.advice()}")

    def rules(self, task: Task) -> str:
        return (
            "Sokoban. Push every box onto a target. You can push one box at a time, and never "
            "pull. Symbols: # wall, _ floor, O target, X box, √ box on a target, P you, S you on "
            "a target. Each turn, give one to three moves, separated by commas: up, down, left or "
            f"right. You have {self.max_turns} turns."
        )

    def prepare(self) -> None:
        if self._source:
            read_levels(self._source)
        else:
            self.level("train", 0)

    def size(self, split: Split) -> int:
        if self._source:
            return len(read_levels(self._source)[split])
        if split == "train":
            return self.train_levels
        return len(levels.held_out(self._recipe, split, self.held_out_levels))

    def level(self, split: Split, index: int) -> Level:
        if self._source:
            return read_levels(self._source)[split][index]
        level: Level = levels.generated(self._recipe, split, index, self.held_out_levels)
        return level

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        level = self.level(task.split, task.index)
        room, player, boxes, hint = level.room, level.player, level.boxes, ""
        if task.hint > 0:
            played, hint = grids.hinted(level.plan or _solution(level), task.hint, self.hints)
            for move in played:
                player, boxes = moved(room, player, boxes, move)
        board, reward, invalid = drawn(room, player, boxes), 0.0, False
        # Running out of turns pays for every move that was allowed, and for the boxes that began
        # on targets. Else stalling or nonsense would pay more than a game that is lost.
        unused, at_first = _MOVES_A_TURN * self.max_turns, (boxes & room.targets).bit_count()
        placed, forfeit = at_first, unused * _MOVE - at_first
        for _ in range(self.max_turns):
            seen = Observation(board + hint, _ACTIONS, board, reward, invalid, forfeit, hint=hint)
            reply = yield seen
            moves, before = grids.read_moves(reply, _MOVES_A_TURN), placed
            hint, invalid, reward, over = "", not moves, 0.0 if moves else _MOVE, False
            unused -= invalid
            for move in moves:
                player, boxes = moved(room, player, boxes, move)
                reward, unused = reward + _MOVE, unused - 1
                if over := boxes == room.targets or is_lost(room, player, boxes):
                    break
            placed, board = (boxes & room.targets).bit_count(), drawn(room, player, boxes)
            reward += placed - before
            forfeit = unused * _MOVE - min(placed, at_first)
            if boxes == room.targets:
                return Outcome(f"{board}\nYou solved it.", reward + _SOLVED, True, "won")
            if over:
                return Outcome(f"{board}\nIt can no longer be solved.", reward, False, "stuck")
        return Outcome(f"{board}\nYou ran out of turns.", reward + forfeit, False, "lost", invalid)

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str | None:
        """The next moves of a shortest plan from the board that is shown."""
        level, shown = self.level(task.split, task.index), seen[-1][-1].text
        player, boxes, plan = level.player, level.boxes, level.plan or _solution(level)
        for made, move in enumerate(plan):
            if shown.startswith(drawn(level.room, player, boxes)):
                return grids.spelt(plan[made : made + _MOVES_A_TURN])
            player, boxes = moved(level.room, player, boxes, move)
        symbols = [s for row in shown.split("\n")[: level.room.rows] for s in row.split()[1:]]
        player = next(cell for cell, symbol in enumerate(symbols) if symbol in "PS")
        boxes = sum(1 << cell for cell, symbol in enumerate(symbols) if symbol in "X√")
        return grids.spelt(_solution(Level(level.room, player, boxes))[:_MOVES_A_TURN]) or None


@lru_cache(2**14)
def _solution(level: Level) -> Plan:
    plan = shortest(level.room, level.player, level.boxes, _SEARCH_LIMIT)
    if plan is None:
        board = drawn(level.room, level.player, level.boxes)
        log.warning("No solution was found for this level, so it gets no hint:\n%s", board)
    return plan or ""
