"""A few worker processes that serve any number of ALFWorld episodes."""

import resource
import threading
from collections.abc import Sequence
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import LRUCache

from mage_plugins.envs.alfworld import engine
from mage_plugins.envs.shared.worker import Worker, WorkerError

_CACHED_ANSWERS = 2048
_GAMES_PER_PROCESS = 64  # the engine never frees a game's facts


class Scene(NamedTuple):
    text: str
    commands: list[str]
    won: bool


class Pool:
    """Safe for threads. Each game has one worker, so that it is loaded once."""

    def __init__(self, workers: int, timeout: float) -> None:
        self._timeout, self._lock, self._closings = timeout, threading.Lock(), 0
        self._loaded = {Worker(resource.RLIM_INFINITY): set[str]() for _ in range(workers)}
        self._dealer = cycle(self._loaded)
        self._places = LRUCache[str, Worker](workers * _GAMES_PER_PROCESS)
        # The engine is deterministic, and a group's episodes mostly begin alike.
        self._answers = LRUCache[Any, Any](_CACHED_ANSWERS)

    def scene(self, game: Path, commands: Sequence[str]) -> Scene:
        return Scene(**self._ask(str(game), tuple(commands)))

    def plan(self, game: Path) -> list[str]:
        return list(self._ask(str(game), None))

    def close(self) -> None:
        """End the processes, and fail the requests that wait. Later ones start new processes."""
        with self._lock:
            self._closings += 1
            self._answers.clear()
        for worker in self._loaded:
            worker.close()

    def _ask(self, game: str, commands: tuple[str, ...] | None) -> Any:
        with self._lock:
            if (answer := self._answers.get((game, commands))) is not None:
                return answer
            worker = self._places[game] = self._places.get(game) or next(self._dealer)
            closings = self._closings
        with worker.turn:  # the clock starts only now
            with self._lock:
                answer = self._answers.get(
                    (game, commands)
                )  # one ahead in the queue may have asked
            if closings != self._closings:
                raise WorkerError("the environment was closed")
            answer = answer or self._call(worker, game, commands)
            with self._lock:
                self._answers[game, commands] = answer
        return answer

    def _call(self, worker: Worker, game: str, commands: tuple[str, ...] | None) -> Any:
        if len(self._loaded[worker] | {game}) > _GAMES_PER_PROCESS:
            worker.close()
            self._loaded[worker].clear()
        self._loaded[worker].add(game)
        try:
            if (
                answer := worker.call(engine.answer, game, commands, timeout=self._timeout)
            ) is None:
                raise WorkerError("a segmentation fault")
        except WorkerError as error:
            raise WorkerError(f"the engine failed on {game}: {error}") from error
        return answer


@cache
def shared_pool(workers: int, timeout: float) -> Pool:
    """Copies of an environment, such as its panels', use the same processes."""
    return Pool(workers, timeout)
