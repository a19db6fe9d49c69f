"""Finds shortest solutions, and positions that have none."""

from functools import lru_cache
from heapq import heappop, heappush
from math import comb

from mage_plugins.envs.shared import grids
from mage_plugins.envs.shared.grids import Plan
from mage_plugins.envs.sokoban.rooms import Room, cells, reach, walks

EXACT_PLACINGS = 2000  # a room is small if its boxes can stand in at most so many ways


def shortest(room: Room, player: int, boxes: int, limit: int) -> Plan | None:
    """A plan of the fewest moves, by A* over pushes.

    `None` if there is none, or if `limit` positions were met first.
    """
    pushes, steps = _pushes(room), grids.steps(room.columns).items()
    if any(box not in pushes for box in cells(boxes)):
        return None
    left = sum(pushes[box] for box in cells(boxes))
    heap, fewest = [(left, left, "", player, boxes)], {(player, boxes): 0}
    while heap and len(fewest) <= limit:
        _, left, plan, player, boxes = heappop(heap)
        if boxes == room.targets:
            return plan
        if len(plan) > fewest[player, boxes]:
            continue
        ways = walks(room, player, boxes)
        for box in cells(boxes):
            for move, step in steps:
                to = box + step
                if box - step in ways and to in pushes and not boxes >> to & 1:
                    after, longer = boxes ^ (1 << box) ^ (1 << to), plan + ways[box - step] + move
                    if len(longer) < fewest.get((box, after), len(longer) + 1):
                        fewest[box, after] = len(longer)
                        still = left - pushes[box] + pushes[to]
                        heappush(heap, (len(longer) + still, still, longer, box, after))
    return None


def is_lost(room: Room, player: int, boxes: int) -> bool:
    """Whether no solution is left. In a large room it may miss a loss, but never invents one."""
    solvable = _solvable(room)
    if solvable is None:
        return is_deadlocked(room, boxes)
    return not solvable.get(boxes, 0) >> player & 1


@lru_cache(4096)
def is_deadlocked(room: Room, boxes: int) -> bool:
    """Whether a box can reach no target, or is off its target and can never move again."""
    pushes = _pushes(room)
    if any(box not in pushes for box in cells(boxes)):
        return True
    frozen, before = boxes, 0
    while frozen != before:  # lift each box that has room to move, until none has
        free, before = room.floor & ~frozen, frozen
        for step in (1, room.columns):
            frozen &= ~(free << step & free >> step)
    return bool(frozen & ~room.targets)


@lru_cache(4096)
def _pushes(room: Room) -> dict[int, int]:
    """The pushes from each cell to the nearest target, in a room with no other box."""
    queue, steps = list(cells(room.targets)), grids.steps(room.columns).values()
    pushes = dict.fromkeys(queue, 0)
    for cell in queue:
        for step in steps:
            box = cell + step
            if box not in pushes and room.floor >> box & 1 and room.floor >> box + step & 1:
                pushes[box] = pushes[cell] + 1
                queue.append(box)
    return pushes


@lru_cache(1024)
def _solvable(room: Room) -> dict[int, int] | None:
    """For each placing of the boxes, where the player may stand and still win; if it is small."""
    if comb(len(_pushes(room)), room.targets.bit_count()) > EXACT_PLACINGS:
        return None
    table = {room.targets: room.floor & ~room.targets}
    pending, steps = list(table.items()), grids.steps(room.columns).values()
    while pending:
        boxes, area = pending.pop()
        for box in cells(boxes):
            for step in steps:
                to, player = box + step, box + 2 * step
                if area >> to & 1 and area >> player & 1:
                    pulled = boxes ^ (1 << box) ^ (1 << to)
                    if not table.get(pulled, 0) >> player & 1:
                        new = reach(player, room.floor & ~pulled, room.columns)
                        table[pulled] = table.get(pulled, 0) | new
                        pending.append((pulled, new))
    return table
