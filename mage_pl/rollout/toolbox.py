"""Runs the calls in a reply. What goes wrong in one is told to the model."""

import asyncio
import inspect
import signal
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from mage_pl.core.environment import Observation
from mage_pl.core.errors import RunError, unknown
from mage_pl.core.tools import Call, Calls

MAX_CALLS = 8  # in one reply
_starting = threading.Lock()


class _Late(BaseException):
    """No tool's `except Exception` can swallow it."""


@dataclass
class Toolbox:
    """A tool that raises `RunError` fails the meta-episode, as that is no fault of the model's.

    Attributes:
        seconds: The most that one call may take.
        characters: What the results of one reply are cut to, together.
        calls, errors, late: Counts so far.
    """

    functions: Mapping[str, Callable[..., Any]]
    seconds: float = 30.0
    characters: int = 4000
    calls: int = 0
    errors: int = 0
    late: int = 0

    def answer(self, calls: Calls) -> Observation:
        room = self.characters // min(len(calls.each), MAX_CALLS)
        results = [self._result(number, call) for number, call in enumerate(calls.each)]
        cut = (text if len(text) <= room else text[:room] + "..." for text in results)
        whole = tuple(t.encode("utf-16", "surrogatepass").decode("utf-16", "replace") for t in cut)
        unreadable = not all(call.name for call in calls.each)
        return Observation("\n".join(whole), invalid=unreadable, forfeit=0.0, results=whole)

    def _result(self, number: int, call: Call) -> str:
        self.calls += 1
        try:
            if not call.name:
                raise ValueError("the call cannot be read")
            if number >= MAX_CALLS:
                raise ValueError(f"one reply may make {MAX_CALLS} calls")
            if call.name not in self.functions:
                raise unknown("tool", call.name[:100], self.functions)
            run = partial(self.functions[call.name], **call.as_dict()["function"]["arguments"])
            return str(self._in_time(run))
        except _Late:
            self.late, fault = self.late + 1, f"no result within {self.seconds:g} s"
        except RunError:
            raise
        except (Exception, SystemExit) as error:
            fault = str(error) or type(error).__name__
        self.errors += 1
        return str({"error": fault})

    def _in_time(self, run: Callable[[], Any]) -> Any:
        here = threading.current_thread() is threading.main_thread()
        result = (_under_alarm if here else _in_thread)(run, self.seconds)
        return (
            _waited_for(_on_loop(result), self.seconds) if inspect.isawaitable(result) else result
        )


def awaited(result: Any) -> Any:
    """What a function gave, plain or `async`."""
    return _on_loop(result).result() if inspect.isawaitable(result) else result


def _under_alarm(run: Callable[[], Any], seconds: float) -> Any:
    """Unlike a thread's time limit, this ends the call, and keeps it with what the tool opened."""

    def ring(*_: Any) -> None:
        raise _Late

    previous = signal.signal(signal.SIGALRM, ring)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        return run()
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, previous)


def _in_thread(run: Callable[[], Any], seconds: float) -> Any:
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(run())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return _waited_for(future, seconds)


def _waited_for(future: Future[Any], seconds: float) -> Any:
    if not wait([future], seconds).done:
        future.cancel()
        raise _Late
    return future.result()


def _on_loop(result: Awaitable[Any]) -> Future[Any]:
    """One loop serves all, as a client or a semaphore that functions share belongs to one."""

    async def finish() -> Any:
        return await result

    with _starting:
        return asyncio.run_coroutine_threadsafe(finish(), _loop())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
