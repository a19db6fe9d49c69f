"""The progress bar: reward by episode, and the time left."""

import time
from datetime import timedelta
from itertools import count, takewhile
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn


class RewardBar(ProgressBar):
    """A live bar in a terminal, and a line for each step in a log."""

    def __init__(self) -> None:
        super().__init__()
        self.is_enabled = True
        self._bar: Progress | None = None

    def disable(self) -> None:
        self.is_enabled = False

    def enable(self) -> None:
        self.is_enabled = True

    def print(self, *args: Any, **kwargs: Any) -> None:
        if self.is_enabled:
            print(*args, **{"flush": True, **kwargs})

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        if self._bar is None and self.is_enabled:
            self._start = time.monotonic(), trainer.global_step
            text, console = TextColumn("{task.description}", markup=False), Console()
            self._bar = Progress(
                BarColumn(20), text, console=console, disable=not console.is_terminal
            )
            total = trainer.max_steps if trainer.max_steps > 0 else None
            self._task = self._bar.add_task("playing", total=total, completed=trainer.global_step)
            self._bar.start()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self._bar is None:
            return
        step, (started, first_step) = trainer.global_step, self._start
        done, left = f"step {step}", ""
        if trainer.max_steps > 0:
            pace = (time.monotonic() - started) / (step - first_step)
            done += f"/{trainer.max_steps}"
            left = f"  {timedelta(seconds=round(pace * (trainer.max_steps - step)))} left"
        line = f"{done}  reward {_rewards(trainer, 'reward')}{left}"
        self._bar.update(self._task, completed=step, description=line)
        if self._bar.disable:
            self.print(line)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._bar is not None:
            rewards = _rewards(trainer, "val_reward")
            self.print(f"validation after step {trainer.global_step}  reward {rewards}")

    def on_train_end(self, *_: Any) -> None:
        if self._bar is not None and not self._bar.disable:
            self._bar.stop()
        self._bar = None

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()


def _rewards(trainer: Trainer, name: str) -> str:
    logged = trainer.callback_metrics
    keys = takewhile(logged.__contains__, (f"{name}/episode_{n}" for n in count(1)))
    return " ".join(f"{logged[key]:+.3f}" for key in keys)
