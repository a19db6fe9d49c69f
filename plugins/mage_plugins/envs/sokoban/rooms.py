"""Sokoban's rooms, and how they are drawn. A set of cells is an integer with a bit for each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from mage_plugins.envs.shared import grids
from mage_plugins.envs.shared.grids import Plan

MAX_SIDE = 64


class Room(NamedTuple):
    """Cells are numbered by rows. No floor touches the edge."""

    rows: int
    columns: int
    floor: int
    targets: int


@dataclass(frozen=True, slots=True)
class Level:
    """A starting position. A generated one comes with a `plan` that solves it."""

    room: Room
    player: int
    boxes: int
    plan: Plan | None = field(default=None, compare=False)


def cells(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def grown(area: int, columns: int) -> int:
    return area | area << 1 | area >> 1 | area << columns | area >> columns


def reach(cell: int, free: int, columns: int) -> int:
    """The free cells that are joined to one."""
    area, before = 1 << cell, 0
    while area != before:
        area, before = grown(area, columns) & free, area
    return area


def walks(room: Room, player: int, boxes: int) -> dict[int, Plan]:
    """A shortest way to each cell that takes no push, the nearest first."""
    ways, queue, steps = {player: ""}, [player], grids.steps(room.columns).items()
    free = room.floor & ~boxes
    for cell in queue:
        for move, step in steps:
            if cell + step not in ways and free >> cell + step & 1:
                ways[cell + step] = ways[cell] + move
                queue.append(cell + step)
    return ways


def moved(room: Room, player: int, boxes: int, move: str) -> tuple[int, int]:
    """The player and the boxes after a move. One that is blocked changes nothing."""
    step = grids.steps(room.columns)[move]
    ahead, free = player + step, room.floor & ~boxes
    if free >> ahead & 1:
        return ahead, boxes
    if boxes >> ahead & 1 and free >> ahead + step & 1:
        return ahead, boxes ^ (1 << ahead) ^ (1 << ahead + step)
    return player, boxes


def drawn(room: Room, player: int, boxes: int) -> str:
    symbols = list(_empty(room))
    for box in cells(boxes):
        symbols[box] = "√" if symbols[box] == "O" else "X"
    symbols[player] = "S" if symbols[player] == "O" else "P"
    rows = (symbols[at : at + room.columns] for at in range(0, len(symbols), room.columns))
    return "\n".join(f"{number}: {' '.join(row)}" for number, row in enumerate(rows))


@lru_cache(4096)
def _empty(room: Room) -> str:
    everywhere = range(room.rows * room.columns)
    return "".join("#_O"[(room.floor >> c & 1) + (room.targets >> c & 1)] for c in everywhere)
