"""Deals a batch's groups to the processes that share a run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from mage_pl.core.ranks import Ranks
from mage_pl.rollout import scheduler
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.responders import Responder


def play(matches: Sequence[Match], responder: Responder, ranks: Ranks) -> scheduler.Results:
    return pooled(matches, ranks, lambda: scheduler.play(own(matches, ranks), responder))


def own(matches: Sequence[Match], ranks: Ranks) -> list[Match]:
    return [m for m, group in zip(matches, _groups(matches), strict=True) if ranks.owns(group)]


def pooled(
    matches: Sequence[Match], ranks: Ranks, play_own: Callable[[], scheduler.Results]
) -> scheduler.Results:
    """All ranks' results, so that every rank's plugins see all."""
    if ranks.count == 1:
        return play_own()
    # Every rank has the tasks, which need not be picklable.
    sent = ranks.together(lambda: [_with_task(result, None) for result in play_own()])
    received = [iter(theirs) for theirs in sent]
    return [
        _with_task(next(received[group % ranks.count]), match.task)
        for match, group in zip(matches, _groups(matches), strict=True)
    ]


def _groups(matches: Sequence[Match]) -> list[int]:
    return [n - 1 for n in accumulate(int(match.member == 0) for match in matches)]


def _with_task(result: Any, task: Any) -> Any:
    if result is None or isinstance(result, str):
        return result
    opposite = task and result.mirrored and replace(task, seat=1 - task.seat)
    return replace(result, task=task, mirrored=_with_task(result.mirrored, opposite))
