"""A few worker processes that serve any number of ALFWorld episodes."""

import atexit
import json
import os
import selectors
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

_SCRIPT = Path(__file__).with_name("worker.py")
_CACHED_ANSWERS = 2048
_GAMES_PER_PROCESS = 64  # the engine never frees a game's facts
_Request = tuple[str, tuple[str, ...] | None]  # a game, and its commands so far or `None` to plan


class EngineError(RuntimeError):
    """A worker crashed or hung. The next request starts a new one."""


@dataclass(frozen=True)
class Scene:
    text: str
    commands: tuple[str, ...]
    won: bool


class Pool:
    """Safe for threads. Each game has one worker, so that it is loaded once."""

    def __init__(self, workers: int, timeout: float) -> None:
        self._timeout, self._lock = timeout, threading.Lock()
        self._workers = [_Worker() for _ in range(workers)]
        self._places: OrderedDict[str, int] = OrderedDict()
        self._dealt = 0
        # The engine is deterministic, and a group's episodes mostly begin alike.
        self._answers: OrderedDict[_Request, Any] = OrderedDict()

    def scene(self, game: Path, commands: Sequence[str]) -> Scene:
        answer = self._ask((str(game), tuple(commands)))
        return Scene(answer["text"], tuple(answer["commands"]), answer["won"])

    def plan(self, game: Path) -> list[str]:
        return list(self._ask((str(game), None)))

    def close(self) -> None:
        """End the processes, and fail the requests that wait. Later ones start new processes."""
        with self._lock:
            workers, self._workers = self._workers, [_Worker() for _ in self._workers]
            self._answers.clear()
            self._places.clear()
        for worker in workers:
            worker.close()

    def _ask(self, request: _Request) -> Any:
        if (answer := self._known(request)) is not None:
            return answer
        worker = self._worker(request[0])
        with worker.turn:
            if (answer := self._known(request)) is None:  # else one ahead in the queue asked
                answer = worker.ask(request, self._timeout)
                with self._lock:
                    _keep(self._answers, request, answer, _CACHED_ANSWERS)
        return answer

    def _known(self, request: _Request) -> Any:
        with self._lock:
            if request in self._answers:
                self._answers.move_to_end(request)
            return self._answers.get(request)

    def _worker(self, game: str) -> "_Worker":
        with self._lock:
            count = len(self._workers)
            place = self._places.get(game, self._dealt % count)
            self._dealt += game not in self._places
            _keep(self._places, game, place, count * _GAMES_PER_PROCESS)
            return self._workers[place]


@cache
def shared_pool(workers: int, timeout: float) -> Pool:
    """Copies of an environment, such as its panels', use the same processes."""
    pool = Pool(workers, timeout)
    atexit.register(pool.close)
    return pool


def _keep(recent: OrderedDict[Any, Any], key: Any, value: Any, most: int) -> None:
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > most:
        recent.popitem(last=False)


class _Worker:
    """One process after another. Hold `turn` to `ask`: the clock starts only then."""

    def __init__(self) -> None:
        self.turn, self._starting = threading.Lock(), threading.Lock()
        self._process: _Process | None = None
        self._closed = False

    def ask(self, request: _Request, timeout: float) -> Any:
        with self._starting:
            if self._closed:
                raise EngineError("the environment was closed")
            if self._process and not self._process.can_play(request[0]):
                self._stop()
            process = self._process = self._process or _Process()
        try:
            return process.ask(request, timeout)
        except BaseException:  # an interrupt too: its answer would go to the next request
            self._stop()
            raise

    def close(self) -> None:
        with self._starting:
            self._closed = True
            if process := self._process:
                process.kill()  # ends any request, and so frees the turn
        with self.turn:
            self._stop()

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.close()


class _Process:
    def __init__(self) -> None:
        self._games: set[str] = set()
        self._scratch = Path(tempfile.gettempdir(), f"mage-alfworld-{uuid.uuid4().hex}")
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        # -P keeps this folder, with its alfworld.py, off the worker's import path.
        self._child = subprocess.Popen(
            [sys.executable, "-P", _SCRIPT, str(os.getpid()), self._scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=os.environ | {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the parent, which may yet finish its step
        )

    def can_play(self, game: str) -> bool:
        return self._child.poll() is None and len(self._games | {game}) <= _GAMES_PER_PROCESS

    def ask(self, request: _Request, timeout: float) -> Any:
        assert self._child.stdin and self._child.stdout
        game, deadline, answer = request[0], time.monotonic() + timeout, b""
        self._games.add(game)
        with suppress(BrokenPipeError):  # the read below says why
            self._child.stdin.write(json.dumps(request).encode() + b"\n")
            self._child.stdin.flush()
        with selectors.DefaultSelector() as output:
            output.register(self._child.stdout, selectors.EVENT_READ)
            while not answer.endswith(b"\n"):
                if not output.select(deadline - time.monotonic()):
                    raise EngineError(f"the engine took more than {timeout:g} s on {game}")
                if not (more := os.read(self._child.stdout.fileno(), 1 << 16)):
                    raise EngineError(f"the engine crashed on {game}: {self._cause()}")
                answer += more
        return json.loads(answer)

    def kill(self) -> None:
        self._child.kill()

    def close(self) -> None:
        self.kill()
        with suppress(BrokenPipeError), self._errors, self._child:
            self._child.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _cause(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(5)  # its output closes before its traceback is whole
        self._errors.seek(0)
        last = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"{last[:300]} (exit status {self._child.returncode})".strip()
