"""Hints that are the start of a solution."""

from bisect import bisect_left

from mage_plugins.envs.shared.unusable import Fits

_HEADING, _MIN_CHARACTERS = "\n\n## Hint.", 10


def hint(problem: str, start: str, fits: Fits | None) -> str:
    """What follows the problem, to the letter as QuestA writes it. `start` is cut to fit."""
    if fits and not fits(whole := problem + _HEADING + start):
        too_long = bisect_left(range(-len(start), 0), True, key=lambda end: not fits(whole[:end]))
        start = start[: max(too_long - 1, 0)]
    return _HEADING + start if len(start) >= _MIN_CHARACTERS else "\n\n"


def steps_given(steps: int, share: float) -> int:
    """How many of a solution's steps a hint gives: whole ones, and never the last."""
    # 0.58 * 50 is just under 29 in floating point.
    return min(int(share * steps + 1e-9), steps - 1)
