"""A trainer in a process of its own, which takes one step whenever it is asked."""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

Message = dict[str, Any]
_MARK = "benchmark: "
# `mage fit` sets these for itself, and they speed up the peer by a third.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


class Worker:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process

    def step(self, message: Message | None = None) -> Message:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(message), file=self._process.stdin, flush=True)
        for line in self._process.stdout:
            if _MARK in line:
                return dict(json.loads(line.partition(_MARK)[2]))
        raise ChildProcessError(f"{self._process.args!r} ended with status {self._process.wait()}")


@contextmanager
def started(module: str, *args: str) -> Iterator[Worker]:
    command, pipe = [sys.executable, "-m", module, *args], subprocess.PIPE
    process = subprocess.Popen(
        command, env=os.environ | ALLOCATOR, stdin=pipe, stdout=pipe, text=True
    )
    try:
        yield Worker(process)
    finally:
        process.kill()
        process.wait()


def asked() -> Any:
    """In the worker: wait for the next step."""
    return json.loads(sys.stdin.readline() or sys.exit(0))


def answer(message: Message) -> None:
    import torch  # the driver has no need of it

    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    if torch.cuda.is_initialized():
        peak = torch.cuda.max_memory_allocated()
    figures = {"peak_gb": peak / 1e9, "threads": torch.get_num_threads()}
    print(_MARK + json.dumps(message | figures), flush=True)
