"""Fills a run's folder: checkpoints, rollouts and `test.json`."""

import logging
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping, ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from mage_pl.config import layers, secrecy
from mage_pl.config.sections import RunConfig
from mage_pl.config.trees import Tree
from mage_pl.core.errors import Interrupted
from mage_pl.files import atomic, records
from mage_pl.model import checkpoint
from mage_pl.model.checkpoint import BEST, LAST
from mage_pl.runs import checkpoint_io, resume
from mage_pl.runs.signals import Stopped, StopRequest, end_on_sigterm, requeue
from mage_pl.training.metrics import MONITOR
from mage_pl.training.module import MageModule

log = logging.getLogger(__name__)
_WARM_START_SECONDS = 120  # between checkpoints


class RunFolder(RunConfig, ModelCheckpoint):
    """What is kept in `trainer.default_root_dir`. The arguments are the config's `run` section.

    It is a `ModelCheckpoint` only so that Lightning asks it for "last" and "best".
    """

    state_key = "RunFolder"
    on_train_epoch_end = Checkpoint.on_train_epoch_end

    def __post_init__(self) -> None:
        super().__post_init__()
        ModelCheckpoint.__init__(self, monitor=MONITOR, mode="max")
        self._config: Tree | None = None
        self._secrets: secrecy.Secrets = {}
        self._saves = True
        self._best: float | None = None
        self._saved: tuple[Trainer, int] | None = None  # who wrote `last.ckpt`, and at which step
        self._saved_at = time.monotonic()
        self._stop, self._held = StopRequest(), ExitStack()

    def record(self, config: Tree, secrets: secrecy.Secrets, *, saves_checkpoints: bool) -> None:
        """Have the command line's config saved with the run. The command guards the folder."""
        self._config, self._secrets, self._saves = config, secrets, saves_checkpoints

    def attach(self, trainer: Trainer) -> None:
        best = _folder(trainer) / BEST
        self.dirpath, self.best_model_path = str(best.parent), str(best) if best.exists() else ""

    def _find_last_checkpoints(self, trainer: Trainer) -> set[str]:
        return {str(_folder(trainer) / LAST)}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
            trainer.strategy.checkpoint_io = checkpoint_io.AtomicCheckpointIO()

    # Training

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if _is_a_trial(trainer):
            return
        folder = _folder(trainer)
        if self._config is None:
            if self._saved != (trainer, trainer.global_step):  # else this trainer goes on
                resume.require_free(folder, trainer.ckpt_path)
            if trainer.is_global_zero:
                self._held.enter_context(resume.locked(folder))
        elif trainer.is_global_zero:
            text = layers.dump(secrecy.as_typed(self._config, self._secrets))
            atomic.write_text(folder / layers.RUN_FILE, layers.RUN_HEADER + text)
        self._saved, self._saved_at = None, time.monotonic()
        if trainer.max_steps == 0:  # else Lightning has yet to set a handler, which ours replaces
            self._stop.listen(trainer)
        if trainer.is_global_zero:
            for each in (folder, folder / "rollouts"):
                atomic.remove_partial(each)
        self._best = trainer.strategy.broadcast(self._best_so_far(trainer))

    def on_warm_start_update(self, trainer: Trainer) -> None:
        number = self._stop.agreed(trainer)
        due = trainer.strategy.broadcast(time.monotonic() - self._saved_at > _WARM_START_SECONDS)
        if number or due:
            self._save(trainer, LAST)
        if number:
            _stop(trainer, number)
        self._saved = None  # the next update changes the weights, and not the step

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not _is_a_trial(trainer):
            self._stop.listen(trainer)
        for path in _rollout_files(trainer):  # of steps that the checkpoint does not hold
            if int(path.stem.removeprefix("step_")) >= trainer.global_step:
                path.unlink()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        step = trainer.global_step - 1
        if self.rollouts_every and step % self.rollouts_every == 0 and _writes(trainer):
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
            _stop(trainer, number)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        reward = trainer.strategy.broadcast(trainer.callback_metrics[MONITOR].item())
        if self._best is None or reward >= self._best:
            self._best, self.best_model_score = reward, trainer.callback_metrics[MONITOR]
            self._save(trainer, BEST)
        self._save(trainer, LAST)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._best is None:  # nothing was validated
            self._save(trainer, BEST)
        if self._saved != (trainer, trainer.global_step):
            self._save(trainer, LAST)
        self._stop.stop_listening()

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.global_step != trainer.max_steps and _writes(trainer):
            log.warning("Stopped at step %d by %s.", trainer.global_step, _who_stopped(trainer))

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._stop.stop_listening()
        self._held.close()

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        try:
            if isinstance(exception, Interrupted):
                number, whole = exception.args
                if whole and trainer.global_step and self._saved != (trainer, trainer.global_step):
                    self._save(trainer, LAST)
                _stop(trainer, number)
        finally:
            self.teardown(trainer, pl_module, "fit")

    # Evaluation

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit":
            end_on_sigterm()

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        end_on_sigterm()

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, MageModule)
        if _writes(trainer):
            folder = Path(trainer.ckpt_path).parent if trainer.ckpt_path else _folder(trainer)
            _add_result(folder, records.results(pl_module.trained_steps, pl_module.results))

    # Checkpoints

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, saved: dict[str, Any]
    ) -> None:
        nowhere = {"trainer": {"default_root_dir": None}}  # checkpoints get moved and shared
        stored = self._config and layers.stack(
            [secrecy.withheld(self._config, self._secrets), nowhere]
        )
        ours = {"config": stored, "folder": str(_folder(trainer).absolute())}
        saved[checkpoint.SECTION] = saved.get(checkpoint.SECTION, {}) | ours

    def state_dict(self) -> dict[str, Any]:
        return {"best": self._best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """What counts is the reward in this folder's `best.ckpt`."""

    def _best_so_far(self, trainer: Trainer) -> Any:
        if not (trainer.is_global_zero and (path := _folder(trainer) / BEST).exists()):
            return None
        return checkpoint.read(path).get("callbacks", {}).get(self.state_key, {}).get("best")

    def _save(self, trainer: Trainer, name: str) -> None:
        if self._saves and not _is_a_trial(trainer):
            trainer.save_checkpoint(_folder(trainer) / name, weights_only=False)
            self.attach(trainer)
        if name == LAST:
            self._saved, self._saved_at = (trainer, trainer.global_step), time.monotonic()
            self.last_model_path = str(_folder(trainer) / LAST)


def _stop(trainer: Trainer, number: int) -> NoReturn:
    requeue(trainer, number)
    raise Stopped(128 + number) from None


def _add_result(folder: Path, text: str) -> None:
    """Another measurement never replaces one: that is kept under a number."""
    path = folder / "test.json"
    if path.is_file() and (earlier := path.read_bytes()) != text.encode():
        names = (folder / f"test.{number}.json" for number in count(1))
        kept = next(name for name in names if not name.exists() or name.read_bytes() == earlier)
        with atomic.replacing(kept) as file:
            file.write(earlier)
        log.warning("The earlier test.json is kept as %s", kept)
    atomic.write_text(path, text)


def _who_stopped(trainer: Trainer) -> str:
    for callback in getattr(trainer, "callbacks", ()):
        if isinstance(callback, EarlyStopping) and callback.stopping_reason_message:
            return f"EarlyStopping: {callback.stopping_reason_message.partition('. ')[0]}"
        if (left := getattr(callback, "time_remaining", lambda: None)()) is not None and left <= 0:
            return "trainer.max_time, which counts the whole run; raise it to go on"
    return "a callback, or a limit of the trainer's"


def _folder(trainer: Trainer) -> Path:
    return Path(trainer.default_root_dir)


def _is_a_trial(trainer: Trainer) -> bool:
    return bool(getattr(trainer, "fast_dev_run", False))


def _writes(trainer: Trainer) -> bool:
    return trainer.is_global_zero and not _is_a_trial(trainer)


def _rollout_files(trainer: Trainer) -> list[Path]:
    """Oldest first. Only the first rank looks after them."""
    pattern = f"rollouts/step_{'[0-9]' * 8}.jsonl"
    return sorted(_folder(trainer).glob(pattern)) if _writes(trainer) else []
