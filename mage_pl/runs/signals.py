"""SIGTERM and Ctrl-C: finish the step, then stop with a checkpoint."""

import signal
import threading
from types import FrameType
from typing import Any

from lightning import Trainer

from mage_pl.training.parallel import TrainerRanks


class Stopped(SystemExit):
    """A signal ended the run, which is saved. The status is the one a shell would give."""


def end_on_sigterm() -> None:
    """For evaluation, which has nothing to save. Lightning would wait for the whole panel."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class StopRequest:
    """Lightning's own handler exits without saving, and hangs when only one rank is signalled."""

    def __init__(self) -> None:
        self._signal = 0
        self._previous: dict[signal.Signals, Any] = {}

    def listen(self) -> None:
        self._signal = 0
        if threading.current_thread() is threading.main_thread():
            numbers = signal.SIGTERM, signal.SIGINT
            self._previous = {number: signal.signal(number, self._note) for number in numbers}

    def stop_listening(self) -> None:
        while self._previous:
            signal.signal(*self._previous.popitem())

    def agreed(self, trainer: Trainer) -> int:
        """The signal that any rank has had, or 0."""
        return max(TrainerRanks(trainer).gather(self._signal))

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == self._signal == signal.SIGINT:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        self._signal = number
