"""Fills a run's folder: checkpoints, rollouts and `test.json`."""

from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from mage_pl import config, files, records
from mage_pl.errors import require_positive, require_range
from mage_pl.training import checkpoint
from mage_pl.training.checkpoint import BEST, LAST
from mage_pl.training.module import MONITOR, MageModule
from mage_pl.training.signals import Stopped, StopRequest, end_on_sigterm


class RunFolder(Checkpoint):
    """What is kept in `trainer.default_root_dir`.

    Args:
        checkpoint_every: Steps between writes of `last.ckpt`. Validation and the end write it too.
        rollouts_every: Steps between saved rollouts; 0 for none.
        keep_rollouts: Keep only this many of the newest rollout files; null for all.
    """

    def __init__(
        self, checkpoint_every: int = 10, rollouts_every: int = 10, keep_rollouts: int | None = 20
    ) -> None:
        self.checkpoint_every, self.rollouts_every = checkpoint_every, rollouts_every
        self.keep_rollouts = keep_rollouts
        require_positive(self, "checkpoint_every", "keep_rollouts")
        require_range(self, "rollouts_every")
        self._config: config.Tree | None = None
        self._saves = True
        self._best: float | None = None
        self._saved_step: int | None = None
        self._stop = StopRequest()

    def _record(self, resolved: config.Tree, *, saves_checkpoints: bool) -> None:
        """Have the command line's config saved with the run."""
        self._config, self._saves = resolved, saves_checkpoints

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
            trainer.strategy.checkpoint_io = checkpoint.AtomicCheckpointIO()

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._config is not None and trainer.is_global_zero:
            files.write_text(
                _folder(trainer) / config.RUN_FILE, config.RUN_HEADER + config.dump(self._config)
            )

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._saved_step = None
        self._stop.listen()
        if trainer.is_global_zero:
            for folder in (_folder(trainer), _folder(trainer) / "rollouts"):
                files.remove_partial(folder)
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
            files.write_text(path, records.rollouts(step, outputs["groups"]))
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
            text = records.results(pl_module._trained_steps, pl_module.results)
            files.write_text(folder / "test.json", text)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, saved: dict[str, Any]
    ) -> None:
        nowhere = {"trainer": {"default_root_dir": None}}  # checkpoints get moved and shared
        stored = self._config and config.stack([self._config, nowhere])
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
