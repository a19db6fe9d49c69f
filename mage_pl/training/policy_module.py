"""The part of the LightningModule that finds, loads, saves and restores the policy."""

from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

import torch
from lightning import LightningModule, Trainer

from mage_pl.algorithm import compatibility
from mage_pl.config import interpolation, schema, secrecy
from mage_pl.config.sections import ModelConfig
from mage_pl.core.errors import ConfigError, RunError, answering_for
from mage_pl.core.messages import Tokens
from mage_pl.core.settings import (
    ever_positive,
)
from mage_pl.model import checkpoint, hardware, loading, scratch, shards
from mage_pl.model.policy import Policy
from mage_pl.rollout import corpus
from mage_pl.rollout.briefing import Briefing
from mage_pl.training import origins, warm_start
from mage_pl.training.data import MageData, global_seed
from mage_pl.training.parallel import TrainerRanks

_LIGHTNINGS_OPTIONS = {"strict", "weights_only", "hparams_file"}


@runtime_checkable
class KeepsRun(Protocol):
    """What a callback has beyond Lightning's hooks, if it looks after the run's folder."""

    def attach(self, trainer: Trainer) -> None: ...

    def on_warm_start_update(self, trainer: Trainer) -> None: ...

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None: ...


class PolicyModule(LightningModule):
    """`trained_steps` counts the steps behind the present weights."""

    policy: Policy

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.strict_loading = False  # frozen weights are not saved; `on_load_checkpoint` checks
        self.config, self.trained_steps = config, 0
        self._source: loading.Source | None = None
        self._loaded_as: torch.dtype | None = None
        self._sharded = self._has_reference = False
        self._prepared: tuple[int, str] | None = None
        self._origins: dict[str, Any] = {}
        self._recent_prompts: list[Tokens] = []

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: Any = None, **given: Any
    ) -> Self:
        """With the stored settings, but for the constructor's arguments that are `given`."""
        saved = checkpoint.read(checkpoint.locate(Path(checkpoint_path)))
        stored = interpolation.resolve(checkpoint.safe_config(saved))["model"]
        given = {key: value for key, value in given.items() if key not in _LIGHTNINGS_OPTIONS}
        model = {key: value for key, value in stored.items() if key not in given}
        secrecy.require_whole({"model": model})
        module = cls(**vars(schema.read_object(ModelConfig, model, "model")[0]) | given)
        module._source = checkpoint.find_base(saved, module.config.policy)
        module.load_policy("32-true")
        checkpoint.restore(saved, module.policy)
        module.trained_steps = saved["global_step"]
        module._origins = {"data": saved[checkpoint.SECTION].get("data", {})}
        return module.to(map_location) if map_location else module

    def prepare(self, data: MageData, stage: str, saved: dict[str, Any] | None = None) -> None:
        """Refuse what cannot work, before any weights are read. `saved` is a checkpoint."""
        config, envs = self.config, data.prepare_for(stage)
        for env in envs:
            compatibility.check(env, config, training=stage == "fit")
        with answering_for("the memory or the sampler"):
            config.memory.prepare()
            config.sampler.check(config.policy)
        if stage == "fit":
            compatibility.check_counterpart(data, config)
        if config.sampler.text_only:
            return
        if self._source is None and saved:
            self._source = checkpoint.find_base(saved, config.policy)
        if self._source is None:
            self._source = loading.find(config.policy, merges=self._vocabulary(data))
        if self._prepared == (id(data), stage):  # the command asks first, and then Lightning
            return
        source, self._prepared = self._source, (id(data), stage)
        for env in envs:
            compatibility.leave_out_long_tasks(env, config, source.config, source.tokenizer, stage)
        if stage == "fit":
            if not (saved and saved["global_step"]):  # else it is long past
                warm_start.check(config, envs, source.tokenizer)
            self._origins = {"base": source.fingerprint(), "data": origins.of_data(data)}
            with answering_for("the environment"):
                self._origins["briefing"] = schema.to_plain(Briefing.of(data))

    def _vocabulary(self, data: MageData) -> scratch.Merges:
        policy = self.config.policy
        if policy.name != scratch.NAME or not policy.scratch.vocabulary:
            return ()
        with answering_for("the environment"):
            return scratch.learn(corpus.texts(data, self.config), policy.scratch.vocabulary)

    def load_policy(self, precision: str, *, training: bool = False) -> None:
        """Weights that were loaded at another precision, or not to train, are carried over."""
        dtype, kl = hardware.dtype(precision), training and ever_positive(self.config.loss.kl)
        if self._source is None or self._sharded:
            return
        if dtype != self._loaded_as or kl > self._has_reference:
            weights = self.policy.snapshot() if self._loaded_as else {}
            self._loaded_as, self._has_reference = dtype, kl
            rollout = self.config.rollout
            self.policy = Policy(self._source, rollout, dtype, global_seed(), reference=kl)
            self.policy.take(weights)
        if self.device_mesh is not None:
            shards.shard(self.policy, self.device_mesh["data_parallel"])
            self._sharded = True

    def twin(self) -> Policy:
        """Another policy like this one, whole on this rank, with the weights of the start."""
        assert self._source is not None
        policy = Policy(self._source, self.config.rollout, self.policy.dtype, global_seed())
        return policy.to(self.policy.device)

    def data(self) -> MageData:
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, MageData):
            raise ConfigError("pass a MageData to the trainer, as `datamodule`")
        return data

    @LightningModule.trainer.setter  # type: ignore[attr-defined]
    def trainer(self, trainer: Trainer | None) -> None:
        """Lightning asks for the "best" checkpoint before any hook has told a callback where."""
        LightningModule.trainer.fset(self, trainer)  # type: ignore[attr-defined]
        for keeper in keepers(trainer):
            keeper.attach(self.trainer)

    def setup(self, stage: str) -> None:
        self.prepare(self.data(), stage)

    def configure_model(self) -> None:
        if self._source is None:  # weight averaging asks before `setup`
            self.setup(self.trainer.state.fn or "fit")
        self.load_policy(self.trainer.precision, training=self.trainer.state.fn == "fit")

    def on_test_start(self) -> None:
        origins.require_data(self._origins.get("data", {}), self.data())

    def on_save_checkpoint(self, saved: dict[str, Any]) -> None:
        with torch.no_grad():  # weights can be finite, and still too large to play with
            rows = self._recent_prompts or [tuple(range(8))]
            logits = self.policy.row_logits(rows, [(n, len(row) - 1) for n, row in enumerate(rows)])
        if any(TrainerRanks(self.trainer).gather(bool(logits.softmax(-1).isnan().any()))):
            raise RunError("the weights have diverged, and were not saved")
        from_script = not saved[checkpoint.SECTION].get("config")
        settings = {"model": origins.of_script(self.config)} if from_script else {}
        checkpoint.fill(saved, self.policy, self._origins | settings)

    def on_load_checkpoint(self, saved: dict[str, Any]) -> None:
        if self._source is None:
            raise ConfigError("model.sampler plays a model of its own, and takes no checkpoint")
        checkpoint.require_match(saved, self.policy)
        checkpoint.require_base(saved, self._source)
        recorded, trainer = checkpoint.section(saved).get("data", {}), self.trainer
        home = Path(trainer.ckpt_path or "").resolve().parent
        if trainer.state.fn != "fit":
            self._origins["data"] = recorded
        if trainer.state.fn != "fit" or home == Path(trainer.default_root_dir).resolve():
            origins.require_data(recorded, self.data())
        checkpoint.add_frozen(saved, self)
        self.trained_steps = saved["global_step"]


def keepers(trainer: Trainer | None) -> list[KeepsRun]:
    return [each for each in getattr(trainer, "callbacks", ()) if isinstance(each, KeepsRun)]
