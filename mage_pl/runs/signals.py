"""SIGTERM, SIGUSR1 and Ctrl-C: finish the step if that is quick, and stop with a checkpoint."""

import os
import shutil
import signal
import subprocess
import threading
import time
import traceback
from types import FrameType
from typing import Any

from lightning import Trainer
from lightning.pytorch.plugins.environments import SLURMEnvironment

from mage_pl.algorithm.orchestrator import Orchestrator
from mage_pl.core.errors import Interrupted
from mage_pl.core.ranks import wait_until
from mage_pl.rollout.scheduler import Scheduler
from mage_pl.training.parallel import TrainerRanks

GRACE_SECONDS = 5.0  # SLURM allows 30 in all
_WHILE_MEASURING = 4  # times as long, since nothing can be saved there
_WAITS = Scheduler.run.__code__, wait_until.__code__


class Stopped(SystemExit):
    """A signal ended the run, which is saved. The status is the one a shell would give."""


def end_on_sigterm() -> None:
    """For evaluation, which has nothing to save. Lightning would wait for the whole panel."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def requeue(trainer: Trainer, number: int) -> None:
    """Once the run is saved, do what Lightning promises of SIGUSR1 under SLURM."""
    cluster = getattr(trainer.strategy, "cluster_environment", None) or SLURMEnvironment()
    job = os.getenv("SLURM_JOB_ID")
    wanted = number == signal.SIGUSR1 and getattr(cluster, "auto_requeue", False)
    if wanted and job and trainer.is_global_zero and (scontrol := shutil.which("scontrol")):
        subprocess.run([scontrol, "requeue", job], check=False)


class StopRequest:
    """Lightning's own handlers exit without saving, or save in mid-step.

    Play that outlasts the grace is `Interrupted`, with the signal and whether the run can be
    saved as it stands. An update is always finished.
    """

    def __init__(self) -> None:
        self._signal, self._since, self._alone = 0, 0.0, True
        self._previous: dict[signal.Signals, Any] = {}
        self._reminder: threading.Timer | None = None

    def listen(self, trainer: Trainer) -> None:
        self._signal, self._alone = 0, trainer.world_size == 1
        if threading.current_thread() is threading.main_thread() and not self._previous:
            numbers = signal.SIGTERM, signal.SIGINT, signal.SIGUSR1
            self._previous = {number: signal.signal(number, self._note) for number in numbers}

    def stop_listening(self) -> None:
        previous, self._previous = self._previous, {}
        if self._reminder:
            self._reminder.cancel()
            self._reminder.join()
        for number, handler in previous.items():
            signal.signal(number, handler)

    def agreed(self, trainer: Trainer) -> int:
        """The signal that any rank has had, or 0."""
        return max(TrainerRanks(trainer).gather(self._signal))

    def _note(self, number: int, frame: FrameType | None) -> None:
        if not self._previous:  # a last reminder, on the way out
            return
        if number == signal.SIGINT and self._signal == number:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        if not self._signal:
            self._signal, self._since = number, time.monotonic()
        within = {caller.f_code for caller, _ in traceback.walk_stack(frame)}
        measuring = Orchestrator.measure.__code__ in within
        grace = GRACE_SECONDS * (_WHILE_MEASURING if measuring else 1)
        if not within.isdisjoint(_WAITS) and time.monotonic() >= self._since + grace:
            # Other ranks are sure to hear of it only from a step's own play.
            whole = Orchestrator.collect.__code__ in within or (self._alone and not measuring)
            raise Interrupted(self._signal, whole)
        if self._reminder:
            self._reminder.cancel()
        again = threading.main_thread().ident, signal.SIGTERM
        self._reminder = threading.Timer(GRACE_SECONDS / 10, signal.pthread_kill, again)
        self._reminder.daemon = True
        self._reminder.start()
