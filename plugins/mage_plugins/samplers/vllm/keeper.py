"""Runs a server, and ends it with the trainer, even one that is killed.

It is a script, and leads a process group: python keeper.py TRAINER_PID FOLDER COMMAND...
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

_GRACE_SECONDS = 5


def keep(trainer: int, folder: str, command: list[str]) -> None:
    told: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, frame: told.append(number))
    server = subprocess.Popen(command)
    while os.getppid() == trainer and server.poll() is None and not told:
        time.sleep(0.1)
    os.killpg(0, signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        server.wait(_GRACE_SECONDS)
    time.sleep(0.3)  # for Python's tracker of shared memory, which cleans up after the others
    if os.getppid() != trainer:  # else it may start another server from these weights
        shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    keep(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
