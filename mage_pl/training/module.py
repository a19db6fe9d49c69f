"""The LightningModule: it has the orchestrator take each step with the policy."""

import math
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import torch

from mage_pl.algorithm.orchestrator import Orchestrator, StepResult
from mage_pl.algorithm.schedule import Ahead, InTurn
from mage_pl.config.sections import ModelConfig
from mage_pl.core.messages import Tokens
from mage_pl.core.plugins import Memory, Normalizer, Objective
from mage_pl.core.ranks import Ranks
from mage_pl.core.sampler import Sampler, Site
from mage_pl.core.settings import (
    LossSettings,
    OptimizerSettings,
    PolicySettings,
    RolloutSettings,
    WarmStartSettings,
)
from mage_pl.evaluation import measure
from mage_pl.model import checkpoint, hardware
from mage_pl.rollout.runner import Runner
from mage_pl.rollout.tasks import Panel
from mage_pl.training import budget, metrics
from mage_pl.training.data import global_seed
from mage_pl.training.parallel import TrainerRanks
from mage_pl.training.policy_module import PolicyModule, keepers
from mage_pl.training.ppo import PPO
from mage_pl.training.update import Updater
from mage_pl.training.vitals import Vitals
from mage_pl.training.warm_start import WarmStart


class MageModule(PolicyModule):
    """Who plays, and how it learns. The arguments are the config's `model` section.

    Attributes:
        results: After `test` or `validate`, the `panels` of `test.json`.
        trained_steps: The steps behind the present weights.
    """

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
        plugins = memory, objective, normalizer, sampler  # names become instances
        given: Any = policy, rollout, *plugins, loss, optimizer, warm_start
        super().__init__(ModelConfig(*given))
        self.automatic_optimization = False
        self.results: dict[str, Any] = {}
        self._schedule = InTurn()
        self._warm_start: WarmStart | None = None
        self._average: dict[str, torch.Tensor] = {}  # of the weights, for a loss with a teacher
        self._resumed: dict[str, Any] = {}  # our section of a checkpoint from before the first step

    # The method

    def on_train_start(self) -> None:
        self._vitals = Vitals(self.config.rollout)
        if not self.global_step:
            self._begin()
        if self.config.rollout.max_staleness:
            end = self.trainer.max_steps if self.trainer.max_steps >= 0 else math.inf
            self._schedule = Ahead(self.runner(), cache(self.twin), end)

    def training_step(self, step: int) -> dict[str, Any]:
        """Play a batch of groups, assign credit, and update."""
        learner = PPO(self._updater(), self.optimizers(), self.config, global_seed(), self._average)
        result = self.orchestrator().step(step, learner)
        metrics.log_step(self, step, result)
        if self.trainer.is_global_zero:
            self._vitals.note(step, result.experience)
        self.trained_steps, self._recent_prompts = step + 1, _some_prompts(result)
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

    def _begin(self) -> None:
        """What precedes the first step: the plugins meet the model, and then the warm start."""
        orchestrator, settings = self.orchestrator(), self.config.warm_start
        if self._resumed.get("plugin_names") != orchestrator.state_dict()["plugin_names"]:
            orchestrator.measure(0)
        self._warm_start = start = WarmStart(settings, orchestrator, self._updater())
        if "warm_start" in self._resumed:
            start.load_state_dict(self._resumed["warm_start"])
        for loss in start.updates():
            metrics.log_warm_start(self, start.done, settings.steps, loss)
            for keeper in keepers(self.trainer):
                keeper.on_warm_start_update(self.trainer)

    # Its parts

    def orchestrator(self) -> Orchestrator:
        config, tasks = self.config, self.data().task_source(global_seed())
        credit = config.objective, config.normalizer
        return Orchestrator(
            tasks, self.runner(), *credit, self._schedule, config.loss.policy.counterpart
        )

    def runner(self) -> Runner:
        config, ranks = self.config, TrainerRanks(self._trainer) if self._trainer else Ranks()
        policy, make_way = getattr(self, "policy", None), self._schedule.make_way
        return Runner(policy, config.sampler, config.rollout, config.memory, ranks, make_way)

    def _updater(self) -> Updater:
        ranks = TrainerRanks(self.trainer)
        return Updater(self.policy, self.config.optimizer, ranks, self.manual_backward)

    # Lightning's other hooks

    def setup(self, stage: str) -> None:
        super().setup(stage)
        ranks, folder = TrainerRanks(self.trainer), Path(self.trainer.default_root_dir)
        gpu = hardware.gpu_number(self.trainer.strategy.root_device)
        self.config.sampler.open(Site(self.config.rollout, ranks, folder, gpu))
        self.data().held.callback(self.stop_sampling)
        if stage == "fit" and self._source:
            planned = budget.of(self.trainer, self.config, self._source)
            ranks.together(lambda: planned.require_room(quiet=ranks.rank > 0))

    def stop_sampling(self) -> None:
        schedule, self._schedule = self._schedule, InTurn()
        with closing(self.config.sampler):
            schedule.close()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self._updater().adamw()

    def on_fit_start(self) -> None:
        self.data().note_step(self.trained_steps)
        if self.trainer.max_steps == self.trained_steps == 0:  # Lightning will skip its loop
            self._begin()
            for keeper in keepers(self.trainer):
                keeper.on_train_end(self.trainer, self)

    def on_train_batch_end(self, outputs: Any, step: int, batch_idx: int) -> None:
        if self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True  # which makes Lightning validate the last weights

    def on_validation_start(self) -> None:
        self.data().note_step(self.trained_steps)

    def on_test_start(self) -> None:
        self.data().note_step(self.trained_steps)
        super().on_test_start()
        self.results = {}

    def on_save_checkpoint(self, saved: dict[str, Any]) -> None:
        ours = saved.setdefault(checkpoint.SECTION, {})
        ours |= self.orchestrator().state_dict()
        if self._warm_start and not self.global_step:
            ours["warm_start"] = self._warm_start.state_dict()
        if self._average:
            ours["average"] = dict(self._average)
        super().on_save_checkpoint(saved)

    def on_load_checkpoint(self, saved: dict[str, Any]) -> None:
        super().on_load_checkpoint(saved)
        if self.trainer.state.fn == "fit":
            ours = checkpoint.section(saved)
            self.orchestrator().load_state_dict(ours)
            follows = self.config.loss.policy.teacher_rate < 1
            self._average = dict(ours.get("average", {})) if follows else {}
            self._resumed = {} if self.trained_steps else ours


def _some_prompts(result: StepResult) -> list[Tokens]:
    """The end of a few, on which to try the weights before they are saved."""
    metas = (meta for group in result.experience.played[:4] for meta in group.members[:1])
    return [turn.reply.prompt_ids[-64:] for meta in metas for turn in meta.turns[-1:]]
