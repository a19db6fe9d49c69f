"""The LightningModule: it holds the policy, and has the orchestrator take each step."""

from typing import Any

import torch
from lightning import LightningModule

from mage_pl.algorithm import compatibility
from mage_pl.algorithm.orchestrator import Orchestrator
from mage_pl.config.sections import ModelConfig
from mage_pl.core.errors import ConfigError
from mage_pl.core.plugins import Memory, Normalizer, Objective, Sampler
from mage_pl.core.settings import (
    LossSettings,
    OptimizerSettings,
    PolicySettings,
    RolloutSettings,
    WarmStartSettings,
    ever_positive,
)
from mage_pl.evaluation import measure
from mage_pl.model import checkpoint, hardware, loading, shards
from mage_pl.model.policy import Policy
from mage_pl.rollout.ranks import Ranks
from mage_pl.rollout.runner import Runner
from mage_pl.rollout.tasks import Panel
from mage_pl.training import metrics, warm_start
from mage_pl.training.data import MageData, global_seed
from mage_pl.training.parallel import TrainerRanks
from mage_pl.training.ppo import PPO
from mage_pl.training.update import Updater


class MageModule(LightningModule):
    """Who plays, and how it learns. The arguments are the config's `model` section.

    Attributes:
        results: After `test` or `validate`, the `panels` of `test.json`.
        trained_steps: The steps behind the present weights.
    """

    policy: Policy

    def __init__(
        self,
        policy: PolicySettings = ModelConfig.policy,
        rollout: RolloutSettings = ModelConfig.rollout,
        memory: Memory | str = ModelConfig.memory,
        objective: Objective | str = ModelConfig.objective,
        normalizer: Normalizer | str = ModelConfig.normalizer,
        sampler: Sampler | str = ModelConfig.sampler,
        loss: LossSettings = ModelConfig.loss,
        optimizer: OptimizerSettings = ModelConfig.optimizer,
        warm_start: WarmStartSettings = ModelConfig.warm_start,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.strict_loading = False  # frozen weights are not saved; `on_load_checkpoint` checks
        plugins = memory, objective, normalizer, sampler  # names become instances
        given: Any = policy, rollout, *plugins, loss, optimizer, warm_start
        self.config = ModelConfig(*given)
        self.results: dict[str, Any] = {}
        self.trained_steps = 0
        self._source: loading.Source | None = None

    # The method

    def on_train_start(self) -> None:
        """What precedes the first step. No checkpoint does, so a resumed run has had it."""
        if not self.global_step:
            orchestrator = self.orchestrator()
            orchestrator.measure(0)
            losses = warm_start.run(self.config.warm_start, orchestrator, self._updater())
            metrics.log_warm_start(self, losses, self.config.warm_start.steps)

    def training_step(self, step: int) -> dict[str, Any]:
        """Play a batch of groups, assign credit, and update."""
        learner = PPO(self._updater(), self.optimizers(), self.config, global_seed())
        result = self.orchestrator().step(step, learner)
        metrics.log_step(self, step, result)
        self.trained_steps = step + 1
        return {"groups": result.experience.kept}

    def validation_step(self, panel: Panel) -> None:
        played = measure.play(self.runner(), panel)
        metrics.log_validation(self, self.trained_steps, played)
        if self.trainer.state.fn == "validate":
            self.results = {"validation": measure.against_controls(self.runner(), panel, played)}

    def test_step(self, panel: Panel, batch_idx: int) -> None:
        played = measure.play(self.runner(), panel)
        stage = f"test_{panel.name}" if batch_idx else "test"
        metrics.log(self, self.trained_steps, metrics.of_panel(stage, played))
        self.results[panel.name] = measure.against_controls(self.runner(), panel, played)

    # Its parts

    def orchestrator(self) -> Orchestrator:
        tasks = self._data().task_source(global_seed())
        return Orchestrator(tasks, self.runner(), self.config.objective, self.config.normalizer)

    def runner(self) -> Runner:
        config, ranks = self.config, TrainerRanks(self._trainer) if self._trainer else Ranks()
        policy = getattr(self, "policy", None)
        return Runner(policy, config.sampler, config.rollout, config.memory, ranks)

    def prepare(self, data: MageData, stage: str) -> None:
        """Refuse what cannot work, before any weights are read."""
        for env in data.prepare_for(stage):
            compatibility.check(env, self.config, training=stage == "fit")
        self.config.memory.prepare()
        self.config.sampler.check(self.config.policy)
        if not self.config.sampler.text_only:
            self._source = self._source or loading.find(self.config.policy)

    def load_policy(self, precision: str) -> None:
        if self._source is None or hasattr(self, "policy"):
            return
        dtype, kl = hardware.dtype(precision), ever_positive(self.config.loss.kl)
        self.policy = Policy(self._source, self.config.rollout, dtype, global_seed(), reference=kl)
        if self.device_mesh is not None:
            shards.shard(self.policy, self.device_mesh["data_parallel"])

    def _updater(self) -> Updater:
        ranks = TrainerRanks(self.trainer)
        return Updater(self.policy, self.config.optimizer, ranks, self.manual_backward)

    def _data(self) -> MageData:
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, MageData):
            raise ConfigError("pass a MageData to the trainer, as `datamodule`")
        return data

    # Lightning's other hooks

    def setup(self, stage: str) -> None:
        self.prepare(self._data(), stage)

    def configure_model(self) -> None:
        self.load_policy(self.trainer.precision)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self._updater().adamw()

    def on_train_batch_start(self, step: int, batch_idx: int) -> None:
        if results := self.trainer._results:  # else a figure that has ended is plotted for ever
            results.reset()

    def on_train_batch_end(self, outputs: Any, step: int, batch_idx: int) -> None:
        if self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True  # which makes Lightning validate the last weights

    def on_test_start(self) -> None:
        self.results = {}

    def on_save_checkpoint(self, saved: dict[str, Any]) -> None:
        checkpoint.fill(saved, self.policy, self.orchestrator().state_dict())

    def on_load_checkpoint(self, saved: dict[str, Any]) -> None:
        checkpoint.require_match(saved, self.policy)
        self.trained_steps = saved["global_step"]
        if self.trainer.state.fn == "fit":
            self.orchestrator().load_state_dict(checkpoint.section(saved))
