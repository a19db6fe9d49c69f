"""What `fit`, `validate`, `test` and `play` do, once the command line is read."""

import secrets
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from lightning import Trainer

from mage_pl.cli import print_panel, terminal
from mage_pl.config import interpolation
from mage_pl.core.errors import RunError
from mage_pl.model import checkpoint
from mage_pl.model.checkpoint import LAST
from mage_pl.runs import resume
from mage_pl.runs.signals import Stopped
from mage_pl.training.data import MageData, global_seed
from mage_pl.training.module import MageModule


@dataclass(frozen=True)
class Job:
    """`complete` fills a stored config's missing keys with today's defaults."""

    trainer: Trainer
    model: MageModule
    data: MageData
    checkpoint: Path | None
    tree: interpolation.Tree
    complete: Callable[[interpolation.Tree], interpolation.Tree]

    def fit(self) -> None:
        trainer, folder = self.trainer, Path(self.trainer.default_root_dir)
        with resume.locked(folder) if trainer.is_global_zero else nullcontext():
            start = resume.starting_point(folder, self.checkpoint, self.tree, self.complete)
            self._say(f"Run folder: {folder}" + (f"\nResuming from {start}" if start else ""))
            try:
                trainer.fit(self.model, datamodule=self.data, ckpt_path=start, weights_only=True)
            except Stopped:
                self._say(
                    f"Stopped and saved at step {trainer.global_step}. To resume, run the "
                    f"same command with --trainer.default_root_dir {folder}"
                )
                if trainer.local_rank == 0:  # a failing child would get its parent killed
                    raise
            except (RunError, OSError) as error:
                last = folder / LAST
                kept = (
                    f"The last good checkpoint is {last}" if last.exists() else "None was saved yet"
                )
                raise RunError(f"the run stopped: {error}. {kept}") from error

    def validate(self) -> None:
        self._evaluate(self.trainer.validate)

    def test(self) -> None:
        self._evaluate(self.trainer.test)

    def play(self) -> None:
        model = self.model
        # A new deal each time.
        (task,) = self.data.task_source(global_seed()).sample(1, "play", secrets.randbits(53))
        task = terminal.against_a_person(task)
        model.load_policy(self.trainer.precision)
        if self.checkpoint:
            checkpoint.restore(checkpoint.read(self.checkpoint), model.policy)
        model.to(self.trainer.strategy.root_device)
        self._say_whose_weights()
        with model.runner().responder(*self.data.test.decoding) as responder:
            terminal.play(task, model.config.rollout, model.config.memory, responder)

    def _evaluate(self, run: Callable[..., object]) -> None:
        self._say_whose_weights()
        options = {"ckpt_path": self.checkpoint, "verbose": False, "weights_only": True}
        run(self.model, datamodule=self.data, **options)
        for name, panel in self.model.results.items() if self.trainer.is_global_zero else ():
            print_panel.print_panel(name, panel)

    def _say_whose_weights(self) -> None:
        if not self.model.config.sampler.text_only:
            self._say(f"Weights: {self.checkpoint or 'untrained, as there is no checkpoint'}")

    def _say(self, text: str) -> None:
        if self.trainer.is_global_zero:
            print(text, flush=True)
