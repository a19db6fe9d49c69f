"""A pack: a meta-episode whose episodes are different tasks."""

import random
from dataclasses import replace

from mage_pl.core.chance import derive
from mage_pl.core.contracts import ContractError
from mage_pl.core.environment import Task


def nth(first: Task, number: int) -> Task:
    """Of a fixed list, no task comes twice before all of the pack's have come."""
    task = replace(first, pack=first.seed)
    if not number:
        return task
    task = replace(task, seed=derive(first.seed, "pack", number))
    if first.env.size(first.split) is None:
        return task
    mates = first.env.pack_mates(first)
    if first.index not in mates:
        raise ContractError("`pack_mates` must list the index of the task that it is given")
    offset = number % len(mates)  # in a panel, each position then meets each task once
    if offset and first.split == "train":
        offset = _offsets(first.seed, len(mates), offset)[-1]
    return replace(task, index=mates[(mates.index(first.index) + offset) % len(mates)])


def _offsets(seed: int, size: int, count: int) -> list[int]:
    """The start of a shuffle of 1 to `size - 1`, at a cost that does not grow with `size`."""
    draws, drawn = random.Random(seed), dict[int, None]()
    while len(drawn) < count:
        drawn[draws.randrange(1, size)] = None
    return list(drawn)
