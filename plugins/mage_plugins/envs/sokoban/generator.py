"""Makes Sokoban levels by pulling boxes off their targets."""

import random
from dataclasses import dataclass, replace

from mage_pl import Split
from mage_plugins.envs.shared import grids, levels
from mage_plugins.envs.sokoban.rooms import Level, Room, cells, grown, reach, walks
from mage_plugins.envs.sokoban.solver import shortest

_MOST_WALLS = 0.35  # of the cells inside
_CELLS_A_TARGET = 6  # in a large room, targets keep this close, so that short solutions exist
_SEARCH_LIMIT = 5000
_OPPOSITE = str.maketrans("udlr", "durl")


@dataclass(frozen=True)
class Recipe:
    rows: int
    columns: int
    boxes: int
    solution_moves: tuple[int, int]

    def attempt(self, draws: random.Random, split: Split) -> Level | None:
        room = self._room(draws)
        if room is None or levels.split_of(*room) != split:
            return None
        least, most = self.solution_moves
        level = _pulled(room, most, draws)
        if level is None or len(level.plan or "") < least:
            return None
        plan = shortest(room, level.player, level.boxes, _SEARCH_LIMIT)
        if plan is None:  # the search gave up, and the pulls in reverse still solve it
            return level
        return replace(level, plan=plan) if len(plan) >= least else None

    def advice(self) -> str:
        return (
            f"of {self.rows} x {self.columns} with {self.boxes} boxes and a shortest solution of "
            f"{list(self.solution_moves)} moves; make the room larger, the boxes fewer or "
            "`solution_moves` wider"
        )

    def _room(self, draws: random.Random) -> Room | None:
        rows, columns, walls = self.rows, self.columns, draws.uniform(0, _MOST_WALLS)
        inside = (r * columns + c for r in range(1, rows - 1) for c in range(1, columns - 1))
        free = [cell for cell in inside if draws.random() >= walls]
        if not free:
            return None
        middle = draws.choice(free)
        floor, near = reach(middle, sum(1 << cell for cell in free), columns), 1 << middle
        if floor.bit_count() <= 2 * self.boxes:
            return None
        while near != floor and near.bit_count() < _CELLS_A_TARGET * self.boxes:
            near = grown(near, columns) & floor
        targets = sum(1 << cell for cell in draws.sample(list(cells(near)), self.boxes))
        return Room(rows, columns, floor, targets)


def _pulled(room: Room, most: int, draws: random.Random) -> Level | None:
    """Play backwards for up to `most` moves, and keep the last position with every target bare."""
    boxes, steps = room.targets, grids.steps(room.columns)
    beside = list(cells(grown(boxes, room.columns) & room.floor & ~boxes))
    player, trail, kept, met = draws.choice(beside), "", None, {boxes}
    while True:
        ways = walks(room, player, boxes)
        spare = [cell for cell, way in ways.items() if len(trail) + len(way) <= most]
        if not boxes & room.targets:
            end = draws.choice(spare)
            kept = Level(room, end, boxes, (trail + ways[end])[::-1].translate(_OPPOSITE))
        pulls = [
            (box, box + step, ways[box + step] + move)
            for box in cells(boxes)
            for move, step in steps.items()
            if box + step in ways and box + 2 * step in ways
            if len(trail) + len(ways[box + step]) < most
            if boxes ^ (1 << box) ^ (1 << box + step) not in met
        ]
        pulls = [pull for pull in pulls if room.targets >> pull[0] & 1] or pulls
        if not pulls:
            return kept
        box, to, way = draws.choices(pulls, [1 / len(way) ** 2 for _, _, way in pulls])[0]
        player, boxes, trail = 2 * to - box, boxes ^ (1 << box) ^ (1 << to), trail + way
        met.add(boxes)
