"""A hint that is the start of a worked solution, to the letter as QuestA writes it."""

from bisect import bisect_left

from mage_plugins.envs.shared.unusable import Fits

_HEADING, _MIN_CHARACTERS = "\n\n## Hint.", 10


def hint(problem: str, start: str, fits: Fits | None) -> str:
    """What follows the problem. The solution's `start` is cut where it would not fit."""
    if fits and not fits(whole := problem + _HEADING + start):
        too_long = bisect_left(range(-len(start), 0), True, key=lambda end: not fits(whole[:end]))
        start = start[: max(too_long - 1, 0)]
    return _HEADING + start if len(start) >= _MIN_CHARACTERS else "\n\n"
