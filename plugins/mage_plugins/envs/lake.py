"""The frozen lake of Connect the Dots, whose controls are shuffled."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from typing import Literal, NamedTuple

from mage_pl import (
    Chance,
    ConfigError,
    Environment,
    Observation,
    Outcome,
    Play,
    Seen,
    Task,
    require_range,
)
from mage_pl.support import derive
from mage_plugins.envs.shared.grids import require_span

Direction = Literal["up", "down", "left", "right"]
Cell = tuple[int, int]
_STEPS: dict[Direction, Cell] = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_BUTTONS = ("1", "2", "3", "4")
_MOVED = re.compile(r"Button (\d) moves (\w+)")
_ATTEMPTS = 2000


class Map(NamedTuple):
    side: int
    holes: frozenset[Cell]
    start: Cell
    goal: Cell


@dataclass(kw_only=True)
class FrozenLake(Environment):
    """Cross a lake with four buttons, whose directions are hidden. Reaching the goal pays 1.

    The controls hold for a whole meta-episode or pack, and each start is another map. A hint
    names the best button, on each turn of its share of the way.

    Args:
        sides: The least and the most cells along a side.
        distance: The least and the most moves from the start to the goal.
        holes: The chance that a cell is a hole.
        max_turns: Moves in an episode.
        controls: The directions of the buttons, the same in every task; null shuffles them.
        told: The rules give the controls.
        show_map: Show the whole lake, and not only the goal's direction and the holes alongside.
    """

    gives_hints = True
    sides: tuple[int, int] = (4, 5)
    distance: tuple[int, int] = (3, 6)
    holes: float = 0.2
    max_turns: int = 8
    controls: list[Direction] | None = None
    told: bool = False
    show_map: bool = True

    def __post_init__(self) -> None:
        require_span(self, "sides", 2, 16)
        require_range(self, "max_turns", low=1, high=1000)
        require_span(self, "distance", 1, self.max_turns)
        require_range(self, "holes", high=0.8)
        if self.controls is not None and sorted(self.controls) != sorted(_STEPS):
            raise ConfigError(f"controls must list each direction once, got {self.controls}")

    def prepare(self) -> None:
        self._map(0)

    def rules(self, task: Task) -> str:
        rules = (
            "Cross a frozen lake to the goal, and keep out of its holes. The buttons 1 to 4 each "
            f"move you up, down, left or right, the same on every lake. You have {self.max_turns} "
            "turns."
        )
        return "\n".join([rules, *self._lessons(task)]) if self.told else rules

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        lake, controls = self._map(start.seed()), self._controls(task)
        cell, moved = lake.start, ""
        far = _distances(lake, lake.goal) if task.hint else {cell: 0}
        for turn in range(self.max_turns):
            view, hint = _view(lake, cell, self.show_map), ""
            if turn + 1 <= task.hint * far[lake.start] + 1e-9:
                left = {b: far.get(_after(lake, cell, way), inf) for b, way in controls.items()}
                hint = f"\nHint: press {min(left, key=left.__getitem__)}"
            button = yield Observation(moved + view + hint, _BUTTONS, view, forfeit=0.0, hint=hint)
            cell = _after(lake, cell, controls[button])
            moved = f"{_lesson(button, controls[button])}\n"
            if cell == lake.goal:
                return Outcome(f"{moved}You reached the goal.", 1.0, True)
            if cell in lake.holes:
                return Outcome(f"{moved}You fell into a hole.", 0.0, False)
        return Outcome(f"{moved}You ran out of turns.", 0.0, False)

    def true_note(self, seen: Seen) -> str:
        known = _known(seen)
        return "\n".join(f"{way} is {known.get(way, 'unknown')}" for way in _STEPS)

    def expert(self, task: Task, seen: Seen) -> str:
        """Head for the goal round the holes. Where the button is unknown, try an untried one."""
        known, draws = _known(seen), random.Random(derive(task.seed, len(seen), len(seen[-1])))
        if self.told:
            known = {way: button for button, way in self._controls(task).items()}
        goal, holes = re.findall("(?:Goal|Holes): (.*)", seen[-1][-1].text)
        safe = [way for way in _STEPS if way not in holes]
        wanted = [way for way in safe if way in goal] or safe or list(_STEPS)
        untried = [button for button in _BUTTONS if button not in known.values()]
        return draws.choice([known[way] for way in wanted if way in known] or untried)

    def secrets(self, task: Task, start: Chance) -> Sequence[str]:
        return () if self.told else self._lessons(task)

    def _controls(self, task: Task) -> dict[str, Direction]:
        ways = self.controls or sorted(_STEPS, key=lambda way: derive(task.shared_seed, way))
        return dict(zip(_BUTTONS, ways, strict=True))

    def _lessons(self, task: Task) -> list[str]:
        return [_lesson(*control) for control in self._controls(task).items()]

    def _map(self, seed: int) -> Map:
        return _generated(seed, self.sides, self.distance, self.holes)


def _lesson(button: str, way: Direction) -> str:
    return f"Button {button} moves {way}"


def _known(seen: Seen) -> dict[str, str]:
    """By direction, the button that was seen to move that way."""
    shown = (_MOVED.match(each.text) for episode in seen for each in episode)
    return {found[2]: found[1] for found in shown if found}


def _after(lake: Map, cell: Cell, way: Direction) -> Cell:
    """The shore stops a move."""
    row, column = cell[0] + _STEPS[way][0], cell[1] + _STEPS[way][1]
    return (row, column) if 0 <= row < lake.side and 0 <= column < lake.side else cell


@lru_cache(4096)
def _generated(seed: int, sides: tuple[int, int], distance: tuple[int, int], holes: float) -> Map:
    draws = random.Random(seed)
    for _ in range(_ATTEMPTS):
        side = draws.randint(*sides)
        cells = [divmod(number, side) for number in range(side**2)]
        start = draws.choice(cells)
        sunk = frozenset(cell for cell in cells if cell != start and draws.random() < holes)
        lake = Map(side, sunk, start, start)
        reached = _distances(lake, start).items()
        if goals := [cell for cell, far in reached if distance[0] <= far <= distance[1]]:
            return lake._replace(goal=draws.choice(goals))
    raise ConfigError(
        f"found no lake with sides {list(sides)} whose goal is {list(distance)} moves away; "
        "change `sides`, `distance` or `holes`"
    )


def _distances(lake: Map, origin: Cell) -> dict[Cell, int]:
    moves, queue = {origin: 0}, [origin]
    for cell in queue:
        for beside in (_after(lake, cell, way) for way in _STEPS):
            if beside not in moves and beside not in lake.holes:
                moves[beside] = moves[cell] + 1
                queue.append(beside)
    return moves


@lru_cache(2**14)
def _view(lake: Map, cell: Cell, whole: bool) -> str:
    marks = dict.fromkeys(lake.holes, "O") | {lake.goal: "G", cell: "P"}
    span = range(lake.side if whole else 0)
    rows = [" ".join(marks.get((row, column), "_") for column in span) for row in span]
    down, right = lake.goal[0] - cell[0], lake.goal[1] - cell[1]
    offsets = {"up": -down, "down": down, "left": -right, "right": right}
    goal = ", ".join(way for way, far in offsets.items() if far > 0)
    holes = ", ".join(way for way in _STEPS if _after(lake, cell, way) in lake.holes)
    return "\n".join([*rows, f"Goal: {goal}", f"Holes: {holes or 'none'}"])
