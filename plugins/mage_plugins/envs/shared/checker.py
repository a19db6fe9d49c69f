"""A process in which answers are checked, so that one that takes too long can be stopped.

The process ends when its input closes, and the kernel ends it at a time limit. So it outlives
a killed parent by one check at most.
"""

import atexit
import importlib
import json
import os
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mage_pl import ConfigError

_MAX_MEMORY_BYTES = 4 * 2**30
_ENDED_BY_THE_ANSWER = (-signal.SIGPROF, -signal.SIGSEGV)  # its time, or its stack, ran out


class Checker:
    """Starts its process on demand, and again after a time limit has ended it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.RLock()
        atexit.register(self.close)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """What a module's function gives, with JSON both ways; `None` past its `time_limit`."""
        with self._lock:
            try:
                reply = self._ask(json.dumps([function.__module__, function.__name__, arguments]))
            except BaseException:  # else a late reply would be taken for the next call's
                self.close()
                raise
        if "mistake" in reply:
            raise ConfigError(reply["mistake"])
        if "fault" in reply:
            raise RuntimeError(reply["fault"])
        return reply.get("value")

    def close(self) -> None:
        with self._lock:
            if process := self._process:
                self._process = None
                process.kill()
                process.communicate()

    def _ask(self, request: str) -> dict[str, Any]:
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = _start()
        process = self._process
        assert process.stdin and process.stdout
        print(request, file=process.stdin, flush=True)
        if line := process.stdout.readline():
            return dict(json.loads(line))
        if process.wait() not in _ENDED_BY_THE_ANSWER:
            raise RuntimeError(f"the process that checks answers ended with {process.returncode}")
        return {}


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Ends the checking process. It counts CPU time, so that a busy machine marks alike."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _start() -> subprocess.Popen[str]:
    variables = {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "PYTHONHASHSEED": "0",  # some generators of problems walk over sets
        "OMP_NUM_THREADS": "1",
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | variables,
        start_new_session=True,  # Ctrl-C is for the trainer, which may yet finish its step
    )


def _serve() -> None:
    with suppress(ValueError, OSError):  # the limit is lower already, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # what a library prints is no reply
    for line in sys.stdin:
        module, name, arguments = json.loads(line)
        try:
            reply = {"value": getattr(importlib.import_module(module), name)(*arguments)}
        except ConfigError as error:
            reply = {"mistake": str(error)}
        except Exception as error:
            reply = {"fault": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    _serve()
