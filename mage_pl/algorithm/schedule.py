"""When a step's groups are played: just before its update, or beside earlier steps' updates."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from mage_pl.core.errors import ConfigError, RunError
from mage_pl.core.trajectory import Group
from mage_pl.rollout import dealing
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.relay import Relay
from mage_pl.rollout.runner import Runner, Weights
from mage_pl.rollout.scheduler import Batch, PlayAll, Results, Scheduler

T = TypeVar("T")
Draw = Callable[[int], Batch]  # a step's first batch
Started = tuple[list[Group], PlayAll]  # its groups, and how to play more


class InTurn:
    """Play, then update."""

    @contextmanager
    def playing(self, runner: Runner, step: int, draw: Draw) -> Iterator[Started]:
        with runner.playing() as play:
            batch = draw(step)
            yield batch.groups(play(batch.matches)), play

    def updating(self, update: Callable[[], T]) -> T:
        return update()

    def make_way(self) -> None:
        """Leave the sampler and the environments free, as for a panel."""

    def close(self) -> None:
        """Drop what was begun for later steps."""


class Ahead(InTurn):
    """Up to `max_staleness` later steps are in play during an update.

    It is the update that moves to another thread, so plugins never run beside each other. Nothing
    here is saved: a resumed run draws those steps again.
    """

    def __init__(self, runner: Runner, twin: Callable[[], Weights], end: float) -> None:
        self._ranks, self._lead, self._end = runner.ranks, runner.settings.max_staleness, end
        self._relay = Relay(runner, twin)
        self._scheduler = Scheduler(self._relay)
        self._begun: dict[int, tuple[Batch, range]] = {}  # by step, with this rank's keys
        self._fault: Exception | None = None  # met beside an update, which was let finish

    @contextmanager
    def playing(self, runner: Runner, step: int, draw: Draw) -> Iterator[Started]:
        try:
            self._relay.hand_over(step)
            for coming in range(step, step + self._lead + 1):
                if coming not in self._begun and (coming == step or coming < self._end):
                    batch = draw(coming)
                    own = dealing.own(batch.matches, self._ranks)
                    # One step's worth at a time: a later one starts as an earlier one thins out.
                    self._begun[coming] = batch, self._scheduler.add(own, at_once=len(own))
            batch, keys = self._begun.pop(step)
            yield batch.groups(self._results(batch.matches, keys)), self._play_first
        except BaseException:
            self.close()
            raise

    def updating(self, update: Callable[[], T]) -> T:
        with ThreadPoolExecutor(1, "update") as thread:
            updated = thread.submit(update)
            self._holding_faults(partial(self._scheduler.work_until, updated.done))
        return updated.result()

    def make_way(self) -> None:
        self._ranks.together(partial(self._holding_faults, self._scheduler.run))
        self._relay.close()

    def close(self) -> None:
        self._scheduler.close()
        self._scheduler, self._begun, self._fault = Scheduler(self._relay), {}, None
        self._relay.close()

    def _play_first(self, matches: Sequence[Match]) -> Results:
        own = dealing.own(matches, self._ranks)
        keys = self._scheduler.add(own, at_once=max(len(own), self._scheduler.room), first=True)
        return self._results(matches, keys)

    def _results(self, matches: Sequence[Match], keys: range) -> Results:
        def wait() -> Results:
            if self._fault:
                raise self._fault
            return self._scheduler.results_of(keys)

        return dealing.pooled(matches, self._ranks, wait)

    def _holding_faults(self, play: Callable[[], None]) -> None:
        """The next step raises them, where all ranks hear of it and a lost sampler is revived."""
        try:
            if not self._fault:
                play()
        except (ConfigError, RunError) as error:
            self._fault = error
            self._scheduler.close()
