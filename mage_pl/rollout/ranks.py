"""Deals a batch's groups to the processes that share a run."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, TypeVar

from mage_pl.core.errors import ConfigError, Interrupted, RunError
from mage_pl.rollout import scheduler
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.responders import Responder

T = TypeVar("T")


class Ranks:
    """This process among the others. As it stands it is alone; a trainer's subclass is not."""

    rank, count = 0, 1

    def gather(self, value: T) -> list[T]:
        """Every rank's value."""
        return [value]

    def owns(self, group: int) -> bool:
        return group % self.count == self.rank

    def play(self, matches: Sequence[Match], responder: Responder) -> scheduler.Results:
        """Play this rank's groups, and return all ranks', so that every rank's plugins see all."""
        if self.count == 1:
            return scheduler.play(matches, responder)
        groups = [n - 1 for n in accumulate(int(match.member == 0) for match in matches)]
        mine = [match for match, group in zip(matches, groups, strict=True) if self.owns(group)]
        sent: scheduler.Results | BaseException
        try:  # every rank has the tasks, which need not be picklable
            sent = [_with_task(result, None) for result in scheduler.play(mine, responder)]
        except (ConfigError, RunError, Interrupted) as error:
            sent = error
        received = []
        for theirs in self.gather(sent):
            if isinstance(theirs, BaseException):
                raise theirs
            received.append(iter(theirs))
        return [
            _with_task(next(received[group % self.count]), match.task)
            for match, group in zip(matches, groups, strict=True)
        ]


def _with_task(result: Any, task: Any) -> Any:
    return result if isinstance(result, str) else replace(result, task=task)
