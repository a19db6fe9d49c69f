"""The processes that share a run, and how they fail together."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from mage_pl.core.errors import ConfigError, Interrupted, RunError, SamplerLost

log = logging.getLogger(__name__)
MAX_REPLAYS = 3
T = TypeVar("T")


class Ranks:
    """This process among the others. As it stands it is alone; a trainer's subclass is not."""

    rank, count, node = 0, 1, 0

    def gather(self, value: T) -> list[T]:
        """Every rank's value."""
        return [value]

    def owns(self, group: int) -> bool:
        return group % self.count == self.rank

    def together(self, work: Callable[[], T]) -> list[T]:
        """What `work` gives on every rank. If it fails on one, all raise its error."""
        sent: T | BaseException
        try:
            sent = work()
        except (ConfigError, RunError, Interrupted) as error:
            sent = error
        results = []
        for theirs in self.gather(sent):
            if isinstance(theirs, BaseException):
                raise theirs
            results.append(theirs)
        return results

    def replayed(self, play: Callable[[], T]) -> T:
        """What `play` gives. If any rank loses its sampler meanwhile, all play again."""
        for replays in range(MAX_REPLAYS + 1):
            lost = ""
            try:
                result = play()
            except SamplerLost as error:
                lost = str(error) or "the sampler was lost"
            if not (lost := max(self.gather(lost))):
                return result
            if self.rank == 0 and replays < MAX_REPLAYS:
                log.warning("Playing the batch again, as %s", lost)
        raise RunError(f"the sampler was lost {MAX_REPLAYS + 1} times in a row: {lost}")


def wait_until(ready: Callable[[], object], pause: float) -> None:
    """A wait that a signal may end with `Interrupted`. Use it within `Ranks.together`."""
    while not ready():
        time.sleep(pause)
