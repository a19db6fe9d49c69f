"""Fills a run's folder: checkpoints, rollouts and `test.json`."""

from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from mage_pl.config import interpolation, layers
from mage_pl.config.sections import RunConfig
from mage_pl.files import atomic, records
from mage_pl.model import checkpoint
from mage_pl.model.checkpoint import BEST, LAST
from mage_pl.runs import checkpoint_io
from mage_pl.runs.signals import Stopped, StopRequest, end_on_sigterm
from mage_pl.training.metrics import MONITOR
from mage_pl.training.module import MageModule


class RunFolder(RunConfig, Checkpoint):
    """What is kept in `trainer.default_root_dir`. The arguments are the config's `run` section."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._config: interpolation.Tree | None = None
        self._saves = True
        self._best: float | None = None
        self._saved_step: int | None = None
        self._stop = StopRequest()

    def record(self, resolved: interpolation.Tree, *, saves_checkpoints: bool) -> None:
        """Have the command line's config saved with the run."""
        self._config, self._saves = resolved, saves_checkpoints

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
            trainer.strategy.checkpoint_io = checkpoint_io.AtomicCheckpointIO()

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._config is not None and trainer.is_global_zero:
            atomic.write_text(
                _folder(trainer) / layers.RUN_FILE, layers.RUN_HEADER + layers.dump(self._config)
            )

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._saved_step = None
        self._stop.listen()
        if trainer.is_global_zero:
            for folder in (_folder(trainer), _folder(trainer) / "rollouts"):
                atomic.remove_partial(folder)
        if not trainer.strategy.broadcast((_folder(trainer) / BEST).exists()):
            self._best = None  # it was another folder's
        for path in _rollout_files(trainer):  # of steps that the checkpoint does not hold
            if int(path.stem.removeprefix("step_")) >= trainer.global_step:
                path.unlink()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        step = trainer.global_step - 1
        if self.rollouts_every and step % self.rollouts_every == 0 and trainer.is_global_zero:
            path = _folder(trainer) / "rollouts" / f"step_{step:08d}.jsonl"
            atomic.write_text(path, records.rollouts(step, outputs["groups"]))
            for old in _rollout_files(trainer)[: -self.keep_rollouts if self.keep_rollouts else 0]:
                old.unlink()
        if trainer.global_step == trainer.max_steps:
            return  # `last.ckpt` marks the run as done, so it is written after `best.ckpt`
        number = self._stop.agreed(trainer)
        if number or trainer.global_step % self.checkpoint_every == 0:
            self._save(trainer, LAST)
        if number:
            raise Stopped(128 + number)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit":
            end_on_sigterm()

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        end_on_sigterm()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        reward = trainer.strategy.broadcast(trainer.callback_metrics[MONITOR].item())
        if self._best is None or reward >= self._best:
            self._best = reward
            self._save(trainer, BEST)
        self._save(trainer, LAST)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._best is None:  # nothing was validated
            self._save(trainer, BEST)
        if self._saved_step != trainer.global_step:
            self._save(trainer, LAST)
        self._stop.stop_listening()

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        self._stop.stop_listening()

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, MageModule)
        if trainer.is_global_zero:
            folder = Path(trainer.ckpt_path).parent if trainer.ckpt_path else _folder(trainer)
            text = records.results(pl_module.trained_steps, pl_module.results)
            atomic.write_text(folder / "test.json", text)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, saved: dict[str, Any]
    ) -> None:
        nowhere = {"trainer": {"default_root_dir": None}}  # checkpoints get moved and shared
        stored = self._config and layers.stack([self._config, nowhere])
        saved.setdefault(checkpoint.SECTION, {})["config"] = stored

    def state_dict(self) -> dict[str, Any]:
        return {"best": self._best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._best = state_dict["best"]

    def _save(self, trainer: Trainer, name: str) -> None:
        if self._saves and not getattr(trainer, "fast_dev_run", False):
            trainer.save_checkpoint(_folder(trainer) / name, weights_only=False)
        if name == LAST:
            self._saved_step = trainer.global_step


def _folder(trainer: Trainer) -> Path:
    return Path(trainer.default_root_dir)


def _rollout_files(trainer: Trainer) -> list[Path]:
    """Oldest first. Only the first rank looks after them."""
    pattern = f"rollouts/step_{'[0-9]' * 8}.jsonl"
    return sorted(_folder(trainer).glob(pattern)) if trainer.is_global_zero else []
