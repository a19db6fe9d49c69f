"""What `fit`, `validate`, `test` and `play` do, once the command line is read."""

import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lightning import Trainer
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch.distributed import DistError

from mage_pl.cli import print_panel, terminal
from mage_pl.config.sections import Config
from mage_pl.config.trees import Tree
from mage_pl.core.errors import ConfigError, RunError
from mage_pl.core.sampler import Site
from mage_pl.model import checkpoint, hardware
from mage_pl.model.checkpoint import LAST
from mage_pl.runs import resume
from mage_pl.runs.signals import Stopped
from mage_pl.training import origins
from mage_pl.training.data import MageData, global_seed
from mage_pl.training.module import MageModule

_NO_MEMORY = re.compile("out of memory|(?:can.t|cannot) allocate memory|bad_alloc", re.IGNORECASE)


@dataclass(frozen=True)
class Job:
    """`complete` fills a stored config's missing keys with today's defaults."""

    trainer: Trainer
    model: MageModule
    data: MageData
    checkpoint: Path | None
    config: Config
    complete: Callable[[Tree], Tree]

    def run(self, command: str) -> None:
        """Lightning and torch report in their own ways what is no fault in our code."""
        try:
            with _explained(self.trainer):
                getattr(self, command)()
        except MisconfigurationException as error:
            raise ConfigError(f"trainer: {error}") from error
        finally:
            self.model.stop_sampling()

    def fit(self) -> None:
        trainer, folder = self.trainer, Path(self.trainer.default_root_dir)
        if self.config.trainer["fast_dev_run"]:  # it neither reads the folder nor writes in it
            self._prepare("fit", None)
            trainer.fit(self.model, datamodule=self.data)
            return
        find_start = partial(
            resume.starting_point, folder, self.checkpoint, self.config, self.complete
        )
        start = find_start()  # before the lock, so that a mistake leaves no folder behind
        self._prepare("fit", start, same_data=bool(start and start.parent == folder))
        with resume.locked(folder) if trainer.is_global_zero else nullcontext():
            start = find_start()  # another `fit` may have ended meanwhile
            self._say(f"Run folder: {folder}" + (f"\nResuming from {start}" if start else ""))
            try:
                with _explained(trainer):
                    trainer.fit(
                        self.model, datamodule=self.data, ckpt_path=start, weights_only=True
                    )
            except Stopped:
                last = folder / LAST
                step = (
                    checkpoint.read(last)["global_step"]
                    if trainer.is_global_zero and last.exists()
                    else None
                )
                self._say(
                    "Stopped before anything was saved."
                    if step is None
                    else f"Stopped and saved at step {step}. To resume, run the same command "
                    f"with --trainer.default_root_dir {folder}"
                )
                if trainer.local_rank == 0:  # a failing child would get its parent killed
                    raise
            except (RunError, OSError) as error:
                raise RunError(f"the run stopped: {error}. {self._kept(folder, error)}") from error

    def validate(self) -> None:
        self._evaluate("validate")

    def test(self) -> None:
        self._evaluate("test")

    def play(self) -> None:
        model = self.model
        self._prepare("play", self.checkpoint)
        # A new deal each time.
        (task,) = self.data.task_source(global_seed()).sample(1, "play", secrets.randbits(53))
        task = terminal.against_a_person(task)
        model.load_policy(self.trainer.precision)
        if self.checkpoint:
            checkpoint.restore(checkpoint.read(self.checkpoint), model.policy)
        model.to(self.trainer.strategy.root_device)
        self._say_whose_weights()
        gpu = hardware.gpu_number(model.device)
        model.config.sampler.open(Site(model.config.rollout, device=gpu))
        with model.runner().responder(*self.data.test.decoding) as responder:
            terminal.play(task, model.config.rollout, model.config.memory, responder)

    def _prepare(self, stage: str, start: Path | None, *, same_data: bool = True) -> None:
        saved = checkpoint.read(start) if start else None
        if saved and same_data and stage != "play":
            origins.require_data(saved[checkpoint.SECTION].get("data", {}), self.data)
        self.model.prepare(self.data, stage, saved)

    def _kept(self, folder: Path, error: Exception) -> str:
        if not (last := folder / LAST).exists():
            return "None was saved yet"
        if "logits are not finite" in str(error) and (
            checkpoint.read(last)["global_step"] == self.trainer.global_step
        ):
            return f"{last} holds those weights too; lower model.optimizer.lr"
        return f"The last good checkpoint is {last}"

    def _evaluate(self, stage: str) -> None:
        self._prepare(stage, self.checkpoint)
        self._say_whose_weights()
        options = {"ckpt_path": self.checkpoint, "verbose": False, "weights_only": True}
        getattr(self.trainer, stage)(self.model, datamodule=self.data, **options)
        for name, panel in self.model.results.items() if self.trainer.is_global_zero else ():
            print_panel.print_panel(name, panel)

    def _say_whose_weights(self) -> None:
        if not self.model.config.sampler.text_only:
            self._say(f"Weights: {self.checkpoint or 'untrained, as there is no checkpoint'}")

    def _say(self, text: str) -> None:
        if self.trainer.is_global_zero:
            print(text, flush=True)


@contextmanager
def _explained(trainer: Trainer) -> Iterator[None]:
    try:
        yield
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):  # Lightning's word for it
            raise KeyboardInterrupt from None
        raise
    except (MemoryError, RuntimeError) as error:
        said = str(error).strip().partition("\n")[0][:300]
        if isinstance(error, RunError):
            raise
        if isinstance(error, MemoryError) or _NO_MEMORY.search(said):
            raise RunError(
                f"out of memory ({said}). Lower model.optimizer.micro_batch_tokens or the "
                "sampler's cache_tokens, set model.policy.activation_checkpointing, or shard"
            ) from error
        if trainer.world_size > 1 and (isinstance(error, DistError) or "gloo" in said.lower()):
            raise RunError(f"another rank has died, or does not answer ({said})") from error
        raise
