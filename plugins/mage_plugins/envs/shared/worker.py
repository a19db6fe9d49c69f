"""A process for work that may hang or crash, such as checking an answer or running an engine.

It ends when its input closes or its parent dies, and the kernel ends it at a `time_limit`.
"""

import atexit
import importlib
import json
import os
import resource
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mage_pl import ConfigError

_ENDED_BY_THE_WORK = (-signal.SIGPROF, -signal.SIGSEGV)  # its time, or its stack, ran out
_VARIABLES = {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}  # some libraries walk over sets


class WorkerError(RuntimeError):
    """The work failed, crashed or hung. The next call starts a new process."""


class Worker:
    """Starts its process on demand. Calls take turns, and `memory` limits its address space."""

    def __init__(self, memory: int = 4 * 2**30) -> None:
        self.turn, self._memory = threading.RLock(), memory
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self.close)

    def call(self, function: Callable[..., Any], *values: Any, timeout: float | None = None) -> Any:
        """What a module's function gives, with JSON both ways; `None` past its `time_limit`."""
        with self.turn:
            try:
                reply = self._ask([function.__module__, function.__name__, values], timeout)
            except BaseException:  # else a late reply would be taken for the next call's
                self.close()
                raise
        if "mistake" in reply:
            raise ConfigError(reply["mistake"])
        return reply.get("value")

    def close(self) -> None:
        """End the process, and with it any call."""
        if process := self._process:
            process.kill()
        with self.turn:
            if process := self._process:
                self._process = None
                with suppress(BrokenPipeError), self._errors, process:
                    process.kill()

    def _ask(self, request: Any, timeout: float | None) -> dict[str, Any]:
        process = self._running()
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):  # the read below says why
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
        output = select.poll()
        output.register(process.stdout)
        if not output.poll(timeout and 1000 * timeout):
            raise WorkerError(f"it took more than {timeout:g} s")
        if (line := process.stdout.readline()).endswith(b"\n"):
            return dict(json.loads(line))
        if process.wait() in _ENDED_BY_THE_WORK:
            return {}
        self._errors.seek(0)
        cause = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise WorkerError(f"{cause[:300]} (exit status {process.returncode})".strip())

    def _running(self) -> "subprocess.Popen[bytes]":
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._errors = tempfile.TemporaryFile()  # noqa: SIM115
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(os.getpid()), str(self._memory)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env=os.environ | _VARIABLES | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Ctrl-C is for the trainer, which may yet finish its step
            )
        return self._process


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Ends the worker's process. It counts CPU time, so that a busy machine marks alike."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _exit_with(parent: int) -> None:
    """A busy worker would not notice that its input has closed."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _serve(parent: int, memory: int) -> None:
    threading.Thread(target=_exit_with, args=[parent], daemon=True).start()
    with suppress(ValueError, OSError):  # the limit is lower already, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # what a library prints is no reply
    for line in sys.stdin:
        module, name, arguments = json.loads(line)
        try:
            reply = {"value": getattr(importlib.import_module(module), name)(*arguments)}
        except ConfigError as error:
            reply = {"mistake": str(error)}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
