"""ORBIT's maze."""

import random
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from mage_pl import Chance, Environment, Observation, Outcome, Play, Split, Task, require_range
from mage_plugins.envs.shared import grids, levels
from mage_plugins.envs.shared.grids import MOVES, Hints, Plan

_MAX_SIDE = 32
_STEPS = grids.steps(_MAX_SIDE)  # every maze numbers its cells as the widest does
_OPPOSITE_SIDES = ([_STEPS["u"], _STEPS["d"]], [_STEPS["l"], _STEPS["r"]])
_ALL_MOVES = tuple(MOVES.values())
_VIEW = re.compile(r"At \((\d+), (\d+)\): up (\w+), down (\w+), left (\w+), right (\w+)")


class Level(NamedTuple):
    paths: frozenset[int]
    start: int
    goal: int


@dataclass(kw_only=True)
class Maze(Environment):
    """A hidden maze, seen one cell at a time. Reaching the goal pays 1.

    Args:
        sides: The least and the most rows, and columns, with the outer walls.
        distance: The least and the most moves from the start to the goal, its farthest cell.
        max_turns: Moves in an episode, bumps and invalid ones included.
        offer_walls: List all four moves as actions; if false, only those that are open.
        hints: A hint's moves are `shown` in the first observation, or `played` for the agent.
        train_levels: Mazes to train on.
        held_out_levels: Mazes for validation, and as many for tests.
    """

    notes = ("won", "lost")
    takes_any_reply = True
    gives_hints = True
    sides: tuple[int, int] = (6, 7)
    distance: tuple[int, int] = (7, 8)
    max_turns: int = 9
    offer_walls: bool = True
    hints: Hints = "shown"
    train_levels: int = 100_000
    held_out_levels: int = 256

    def __post_init__(self) -> None:
        grids.require_span(self, "sides", 5, _MAX_SIDE)
        grids.require_span(self, "distance", 1, _MAX_SIDE**2)
        require_range(self, "max_turns", "train_levels", "held_out_levels", low=1)
        self._recipe = _Recipe(self.sides, self.distance)

    def rules(self, task: Task) -> str:
        return (
            "Find the goal of a maze, which is the same in every episode. You see your (row, "
            "column) and what lies beside you. Each turn, move up, down, left or right; walking "
            f"into a wall wastes the turn. You have {self.max_turns} turns."
        )

    def prepare(self) -> None:
        self.level("train", 0)

    def size(self, split: Split) -> int:
        if split == "train":
            return self.train_levels
        return len(levels.held_out(self._recipe, split, self.held_out_levels))

    def level(self, split: Split, index: int) -> Level:
        level: Level = levels.generated(self._recipe, split, index, self.held_out_levels)
        return level

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        level = self.level(task.split, task.index)
        cell, hint, invalid = level.start, "", False
        if task.hint > 0:
            plan = _routes(level.paths, cell)[level.goal]
            played, hint = grids.hinted(plan, task.hint, self.hints)
            cell += sum(_STEPS[move] for move in played)
        for _ in range(self.max_turns):
            view, open_moves = _view(level, cell)
            actions = _ALL_MOVES if self.offer_walls else open_moves
            seen = Observation(view + hint, actions, view, invalid=invalid, forfeit=0.0, hint=hint)
            move = grids.read_moves((yield seen), 1)
            hint, invalid = "", not move
            if move and cell + _STEPS[move] in level.paths:
                cell += _STEPS[move]
            if cell == level.goal:
                return Outcome("You reached the goal.", 1.0, True, "won")
        text = f"{_view(level, cell)[0]}\nYou ran out of turns."
        return Outcome(text, 0.0, False, "lost", invalid)

    def secrets(self, task: Task, start: Chance) -> Sequence[str]:
        return [_place(self.level(task.split, task.index).goal)]

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str:
        """Map what was shown. Head for the goal, or else for the nearest cell not yet visited."""
        views = [view for episode in seen for each in episode if (view := _VIEW.match(each.text))]
        visited = [int(view[1]) * _MAX_SIDE + int(view[2]) for view in views]
        beside = {
            cell + step: kind
            for cell, view in zip(visited, views, strict=True)
            for step, kind in zip(_STEPS.values(), view.groups()[2:], strict=True)
        }
        routes = _routes({cell for cell, kind in beside.items() if kind != "wall"}, visited[-1])
        goal = [route for cell, route in routes.items() if beside.get(cell) == "goal"]
        unvisited = [route for cell, route in routes.items() if cell not in visited]
        return MOVES[(goal or unvisited)[0][0]]


@dataclass(frozen=True)
class _Recipe:
    sides: tuple[int, int]
    distance: tuple[int, int]

    def attempt(self, draws: random.Random, split: Split) -> Level | None:
        paths = _corridors(draws.randint(*self.sides), draws.randint(*self.sides), draws)
        cells = sorted(paths)
        for start in draws.sample(cells, min(len(cells), 16)):
            if levels.split_of(start, *cells) == split:
                routes = _routes(paths, start)
                farthest = max(map(len, routes.values()))
                if self.distance[0] <= farthest <= self.distance[1]:
                    ends = [cell for cell, route in routes.items() if len(route) == farthest]
                    return Level(paths, start, draws.choice(ends))
        return None

    def advice(self) -> str:
        return (
            f"with sides {list(self.sides)} whose farthest cell is {list(self.distance)} moves "
            "from the start; change `sides` or `distance`"
        )


def _corridors(rows: int, columns: int, draws: random.Random) -> frozenset[int]:
    """Grow a tree of corridors, then open up to two walls that stand between corridors."""
    inside = [r * _MAX_SIDE + c for r in range(1, rows - 1) for c in range(1, columns - 1)]
    walls, edge = set(inside), [draws.choice(inside)]
    paths: set[int] = set()

    def open_sides(cell: int) -> list[int]:
        return [step for step in _STEPS.values() if cell + step in paths]

    while edge:
        cell = edge.pop(draws.randrange(len(edge)))
        if cell in walls and len(open_sides(cell)) <= 1:
            walls.remove(cell)
            paths.add(cell)
            edge += [cell + step for step in _STEPS.values() if cell + step in walls]
    for _ in range(draws.randint(0, 2)):
        between = [c for c in sorted(walls - paths) if open_sides(c) in _OPPOSITE_SIDES]
        if between:
            paths.add(draws.choice(between))
    return frozenset(paths)


def _routes(paths: Collection[int], start: int) -> dict[int, Plan]:
    """A shortest way to each cell, the nearest first."""
    routes, queue = {start: ""}, [start]
    for cell in queue:
        for move, step in _STEPS.items():
            if cell + step in paths and cell + step not in routes:
                routes[cell + step] = routes[cell] + move
                queue.append(cell + step)
    return routes


def _place(cell: int) -> str:
    return str(divmod(cell, _MAX_SIDE))


@lru_cache(2**14)
def _view(level: Level, cell: int) -> tuple[str, tuple[str, ...]]:
    """What is seen from a cell, and the moves that are open there."""
    kinds = dict.fromkeys(level.paths, "path") | {level.goal: "goal"}
    beside = {MOVES[move]: kinds.get(cell + step, "wall") for move, step in _STEPS.items()}
    text = ", ".join(f"{move} {kind}" for move, kind in beside.items())
    return f"At {_place(cell)}: {text}", tuple(m for m, kind in beside.items() if kind != "wall")
