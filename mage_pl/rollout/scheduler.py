"""Plays many meta-episodes at once, so that the sampler sees their turns together."""

import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from mage_pl.core.contracts import ContractError
from mage_pl.core.environment import Environment, Task
from mage_pl.core.errors import ConfigError, Interrupted, RunError, cause
from mage_pl.core.loss import Counterpart
from mage_pl.core.plugins import Memory
from mage_pl.core.settings import RolloutSettings
from mage_pl.core.trajectory import Group, MetaEpisode, Reply
from mage_pl.files.printing import printable
from mage_pl.rollout.meta_episode import Match, Playing
from mage_pl.rollout.participant import Ask
from mage_pl.rollout.responders import Responder

log = logging.getLogger(__name__)
MAX_FAILURES_IN_A_ROW = 64
_GLANCE = 0.1  # seconds, after which it looks whether it has played enough
_Step = Ask | MetaEpisode | BaseException
Results = list[MetaEpisode | str]  # for each match: what happened, or why it crashed or hung
PlayAll = Callable[[Sequence[Match]], Results]


def play(matches: Sequence[Match], responder: Responder) -> Results:
    with closing(Scheduler(responder)) as scheduler:
        return scheduler.results_of(scheduler.add(matches))


def capacity(env: Environment) -> int:
    """The most meta-episodes that it can have in play at once."""
    return getattr(env, "max_in_play", None) or sys.maxsize


def play_groups(
    tasks: Sequence[Task],
    size: int,
    settings: RolloutSettings,
    memory: Memory,
    play_all: PlayAll,
) -> list[Group]:
    """Play each task `size` times."""
    batch = Batch.of(tasks, size, settings, memory, lambda task, member: task)
    return batch.groups(play_all(batch.matches))


@dataclass(frozen=True)
class Batch:
    """A task for each group, and a match for each of its members."""

    tasks: Sequence[Task]
    size: int
    matches: list[Match]

    @classmethod
    def of(
        cls,
        tasks: Sequence[Task],
        size: int,
        settings: RolloutSettings,
        memory: Memory,
        vary: Callable[[Task, int], Task],
        counterpart: Counterpart | None = None,
    ) -> Self:
        matches = [
            Match(vary(task, n), n, settings, memory, counterpart=counterpart)
            for task in tasks
            for n in range(size)
        ]
        return cls(tasks, size, matches)

    def groups(self, results: Results) -> list[Group]:
        """Failures are counted and left out, unless they are many."""
        report_failures(results)
        groups = [Group(task) for task in self.tasks]
        for index, result in enumerate(results):
            if isinstance(result, MetaEpisode):
                groups[index // self.size].members.append(result)
            else:
                groups[index // self.size].failures.append(result)
        return groups


def report_failures(results: Results) -> None:
    failures = [result for result in results if isinstance(result, str)]
    if failures and len(failures) == len(results):
        raise RunError(f"every meta-episode failed; the first with {failures[0]}")
    for failed, run in groupby(results, lambda result: isinstance(result, str)):
        if failed and len(causes := list(run)) >= MAX_FAILURES_IN_A_ROW:
            raise RunError(f"{len(causes)} meta-episodes in a row failed; one with {causes[0]}")
    if failures:
        log.warning(
            "Left out %d of %d meta-episodes; the first failed with %s",
            *(len(failures), len(results), failures[0]),
        )


class Scheduler:
    """The matches in play. Each waits for a reply, or for its environment in a thread."""

    def __init__(self, responder: Responder) -> None:
        self.responder = responder
        self.matches: dict[int, Match] = {}
        self.games: dict[int, Playing] = {}
        self.waiting: deque[int] = deque()
        self.room = sys.maxsize
        self.stepping: dict[int, tuple[Future[_Step], float]] = {}  # with their deadlines
        self.results: dict[int, MetaEpisode | str] = {}
        self._added = 0

    def add(
        self, matches: Sequence[Match], at_once: int = sys.maxsize, *, first: bool = False
    ) -> range:
        """Queue them, behind the others unless they go `first`, and give their keys."""
        keys = range(self._added, self._added + len(matches))
        self._added = keys.stop
        self.matches.update(zip(keys, matches, strict=True))
        self.waiting = deque([*keys, *self.waiting] if first else [*self.waiting, *keys])
        envs = {id(match.task.env): match.task.env for match in self.matches.values()}
        self.room = min([max(at_once, 1), *map(capacity, envs.values())])
        return keys

    def results_of(self, keys: range) -> Results:
        """Play until these are done, and forget them."""
        left = list(keys)

        def are_done() -> bool:
            while left and left[-1] in self.results:
                del self.matches[left.pop()]
            return not left

        self.run(are_done)
        are_done()
        return [self.results.pop(key) for key in keys]

    def run(self, enough: Callable[[], bool] = lambda: False) -> None:
        """As `work_until`, but a signal may end it with `Interrupted`."""
        self.work_until(enough)

    def work_until(self, enough: Callable[[], bool]) -> None:
        """Or until nothing is left to play."""
        while self._start_more() and not enough():
            if len(self.games) > len(self.stepping):
                for key, reply in self.responder.poll():
                    self._advance(key, reply)
            else:
                futures, deadlines = zip(*self.stepping.values(), strict=True)
                wait(futures, min(min(deadlines) - time.monotonic(), _GLANCE), FIRST_COMPLETED)
            for key, (future, deadline) in list(self.stepping.items()):
                if future.done():
                    del self.stepping[key]
                    self._settle(key, future.result())
                elif time.monotonic() > deadline:
                    self._close(key)
                    limit = self.matches[key].task.env.timeout
                    self.results[key] = f"TimeoutError: a step took more than {limit} s"

    def close(self) -> None:
        for key in list(self.games):
            self._close(key)

    def _start_more(self) -> bool:
        """As many as there is room for. Says whether any are in play."""
        while self.waiting and len(self.games) < self.room:
            key = self.waiting.popleft()
            self.games[key] = self.matches[key].play()
            self._advance(key, None)
        return bool(self.games)

    def _advance(self, key: int, reply: Reply | None) -> None:
        game, timeout = self.games[key], self.matches[key].task.env.timeout
        if timeout is None:
            self._settle(key, _step(game, reply))
            return
        # A daemon, as a pool's threads are not: one that hangs must not hold up the exit.
        future: Future[_Step] = Future()
        self.stepping[key] = future, time.monotonic() + timeout
        threading.Thread(target=lambda: future.set_result(_step(game, reply)), daemon=True).start()

    def _settle(self, key: int, step: _Step) -> None:
        if isinstance(step, ConfigError | ContractError):
            raise step
        if isinstance(step, Ask):
            self.responder.submit(key, step)
        else:
            self.results[key] = printable(cause(step)) if isinstance(step, BaseException) else step
            del self.games[key]

    def _close(self, key: int) -> None:
        game = self.games.pop(key)
        if key in self.stepping:  # a running generator can be closed only once it returns
            self.stepping.pop(key)[0].add_done_callback(lambda _: _abandon(game))
        else:
            _abandon(game)


def _step(game: Playing, reply: Reply | None) -> _Step:
    try:
        return next(game) if reply is None else game.send(reply)
    except StopIteration as end:
        return end.value
    except (KeyboardInterrupt, SystemExit, Interrupted):
        raise
    except BaseException as error:  # a cancelled task, and a panic in Rust, are no Exceptions
        return error


def _abandon(game: Playing) -> None:
    """A fault in cleaning up must not hide why play stopped, nor leave the other games open."""
    with suppress(Exception):
        game.close()
