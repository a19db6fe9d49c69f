"""The LightningModule. One step plays a batch of groups, assigns credit, and updates."""

import logging
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.loggers import TensorBoardLogger

from mage_pl import compatibility, credit, rollout
from mage_pl.agents import Teacher
from mage_pl.chance import derive
from mage_pl.errors import ConfigError
from mage_pl.interfaces import Memory, Normalizer, Objective, Sampler, Stateful
from mage_pl.rollout import play_groups
from mage_pl.schema import resolve, to_plain
from mage_pl.settings import (
    LossSettings,
    OptimizerSettings,
    PolicySettings,
    RolloutSettings,
    WarmStartSettings,
    ever_positive,
)
from mage_pl.tasks import Panel
from mage_pl.training import checkpoint, hardware, loading, metrics, sharding
from mage_pl.training.arena import TrainingArena
from mage_pl.training.batch import MicroBatch
from mage_pl.training.data import Batch, MageData
from mage_pl.training.host import Host
from mage_pl.training.loss import Terms, imitation_loss
from mage_pl.training.parallel import Ranks
from mage_pl.training.policy import Policy
from mage_pl.training.ppo import PPO
from mage_pl.training.update import Updater
from mage_pl.types import Group, MetaEpisode

log = logging.getLogger(__name__)
MONITOR = "val_reward/last_episode"
_TRANSCRIPT_EVERY = 5


class MageModule(LightningModule):
    """Who plays, and how it learns.

    After `test` or `validate`, `results` holds the `panels` of `test.json`.

    Args:
        policy: The language model.
        rollout: How a meta-episode is played.
        memory: What earlier episodes leave in the prompt.
        objective: What a meta-episode maximizes.
        normalizer: How returns become advantages.
        sampler: Where replies are sampled.
        loss: The loss.
        optimizer: The optimizer.
        warm_start: The supervised start for reflections.
    """

    policy: Policy

    def __init__(
        self,
        policy: PolicySettings = PolicySettings(),
        rollout: RolloutSettings = RolloutSettings(),
        memory: Memory | str = "reflections",
        objective: Objective | str = "differential",
        normalizer: Normalizer | str = "gigpo",
        sampler: Sampler | str = "local",
        loss: LossSettings = LossSettings(),
        optimizer: OptimizerSettings = OptimizerSettings(),
        warm_start: WarmStartSettings = WarmStartSettings(),
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.strict_loading = False  # frozen weights are not saved; `on_load_checkpoint` checks
        self._policy_settings, self._rollout, self._loss = policy, rollout, loss
        self._optimizer, self._warm_start = optimizer, warm_start
        self._memory: Memory = resolve(Memory, memory)
        self._objective: Objective = resolve(Objective, objective)
        self._normalizer: Normalizer = resolve(Normalizer, normalizer)
        self._sampler: Sampler = resolve(Sampler, sampler)
        self._source: loading.Source | None = None
        self._trained_steps = 0
        self.results: dict[str, Any] = {}

    # Training

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        step, timed, updater = self.global_step, metrics.Stopwatch(), self._updater()
        tape = self.policy.tape
        with timed("rollout"), tape.recording(self._optimizer.reuse_gb) if tape else nullcontext():
            played, groups = self._play(batch)
        with timed("credit"):
            for group in credit.regroup(groups, self._normalizer):
                credit.assign(group, self._objective, self._normalizer)
        with timed("update"):
            minibatches = updater.minibatches(groups, derive(self._data._seed, "minibatches", step))
            ppo = PPO(updater, self._loss, self._rollout.temperature, self._sampler.exact, step)
            learned = ppo.learn(minibatches, self.optimizers())
        with timed("plugins"):
            for plugin in self._stateful().values():
                plugin.update(played)
            self._let_plugins_measure()

        values = metrics.of_step(played, groups, learned) | metrics.of_plugins(self._stateful())
        self._log(values | timed.report(played))
        if step % _TRANSCRIPT_EVERY == 0:
            self._log_transcript("transcript", next(g.members[0] for g in played if g.members))
        self._trained_steps = step + 1
        return {"groups": groups}

    def _play(self, batch: Batch) -> tuple[list[Group], list[Group]]:
        """All groups that were played, and those to train on: what the curriculum keeps."""
        data, host, wanted = self._data, self._host(), len(batch.tasks)
        played: list[Group] = []
        with host.playing(self._rollout.temperature) as play:
            for redraw in range(data.curriculum.max_redraws + 1):
                kept = [group for group in played if data.curriculum.keeps(group)]
                if len(kept) >= wanted:
                    break
                if redraw:  # as many as should fill the batch, at the rate so far
                    count = -((len(kept) - wanted) * len(played) // max(len(kept), 1))
                    batch = data._batch(self.global_step, redraw, min(count, wanted))
                played += host.groups(batch.tasks, batch.group_size, play, batch.vary)
        kept = [group for group in played if data.curriculum.keeps(group)][:wanted]
        if len(kept) < wanted and self.trainer.is_global_zero:
            log.warning(
                "Step %d goes on with %d of %d groups: the curriculum dropped the other %d played.",
                *(self.global_step + 1, len(kept), wanted, len(played) - len(kept)),
            )
        return played, kept

    def _let_plugins_measure(self) -> None:
        arena = TrainingArena(self._host(), self._data, self.global_step, self._policy_settings)
        for plugin in self._stateful().values():
            plugin.measure(arena)

    def on_train_start(self) -> None:
        """What precedes the first step. No checkpoint does, so a resumed run has had it."""
        if self.global_step:
            return
        self._let_plugins_measure()
        updater, warm = self._updater(), self._warm_start
        optimizer, teach = updater.adamw(), partial(rollout.play, agent=Teacher(self.policy.chat))
        for step in range(warm.steps):
            drawn = self._data._tasks(warm.tasks, "warm start", step)
            groups = play_groups(drawn, 1, self._rollout, self._memory, teach)
            # The teacher's moves have no tokens, so only its reflections are trained on.
            log = updater.update(updater.own_turns(groups), self._imitate, optimizer, warm.lr)
            for logger in self.loggers:
                logger.log_metrics({"warm_start/loss": log["loss"]}, step)
            if self.trainer.progress_bar_callback:
                self.print(f"warm start {step + 1}/{warm.steps}  loss {log['loss']:.3f}")

    def _imitate(self, batch: MicroBatch) -> Terms:
        return imitation_loss(batch.score(self.policy, self._rollout.temperature))

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        if results := self.trainer._results:  # else a figure that has ended is plotted for ever
            results.reset()

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True  # which makes Lightning validate the last weights

    # Evaluation

    def validation_step(self, panel: Panel, batch_idx: int) -> None:
        host = self._host()
        played = host.panel(panel)
        values = metrics.of_panel("val", played)
        self._log(values | {MONITOR: values[f"val_reward/episode_{self._rollout.episodes}"]})
        self._log_transcript("val_transcript", played.metas[0])
        if self.trainer.state.fn == "validate":
            self.results = {"validation": host.summary(panel, played)}

    def on_test_start(self) -> None:
        self.results = {}

    def test_step(self, panel: Panel, batch_idx: int) -> None:
        host = self._host()
        played = host.panel(panel)
        self._log(metrics.of_panel(f"test_{panel.name}" if batch_idx else "test", played))
        self.results[panel.name] = host.summary(panel, played)

    # Setting up

    def _check(self, data: MageData, stage: str) -> None:
        """Refuse what cannot work, before any weights are read."""
        parts = self._rollout, self._memory, self._sampler, self._warm_start
        for env in data._prepare(stage):
            compatibility.check(env, *parts, training=stage == "fit")
        self._memory.prepare()
        self._sampler.check(self._policy_settings)
        if not self._sampler.text_only:
            self._source = self._source or loading.find(self._policy_settings)

    def setup(self, stage: str) -> None:
        self._check(self._data, stage)

    def configure_model(self) -> None:
        self._load(self.trainer.precision, self._data._seed)

    def _load(self, precision: str, seed: int) -> None:
        if self._source is None or hasattr(self, "policy"):
            return
        kl = ever_positive(self._loss.kl)
        self.policy = Policy(
            self._source, self._rollout, hardware.dtype(precision), seed, reference=kl
        )
        if self.device_mesh is not None:
            sharding.shard(self.policy, self.device_mesh["data_parallel"])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self._updater().adamw()

    def on_save_checkpoint(self, saved: dict[str, Any]) -> None:
        trained = checkpoint.trained(self.policy)
        saved["state_dict"] = {k: v for k, v in saved["state_dict"].items() if k in trained}
        saved[checkpoint.SECTION] = {
            **saved.get(checkpoint.SECTION, {}),
            "version": checkpoint.VERSION,
            "policy": to_plain(self._policy_settings),
            "plugins": {
                name: checkpoint.require_readable(plugin.state_dict(), name)
                for name, plugin in self._stateful().items()
            },
            "plugin_names": self._plugin_names(),
        }

    def on_load_checkpoint(self, saved: dict[str, Any]) -> None:
        checkpoint.require_match(saved, self._policy_settings, self.policy)
        self._trained_steps = saved["global_step"]
        ours, names = checkpoint.section(saved), self._plugin_names()
        for kind, plugin in self._stateful().items() if self.trainer.state.fn == "fit" else ():
            # A run may start from the checkpoint of one with another plugin.
            if ours["plugins"].get(kind) and ours.get("plugin_names", names)[kind] == names[kind]:
                plugin.load_state_dict(ours["plugins"][kind])

    # Plumbing

    @property
    def _data(self) -> MageData:
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, MageData):
            raise ConfigError("pass a MageData to the trainer, as `datamodule`")
        return data

    def _host(self) -> Host:
        policy = getattr(self, "policy", None)
        ranks = Ranks(self._trainer) if self._trainer else None
        return Host(policy, self._sampler, self._rollout, self._memory, ranks)

    def _updater(self) -> Updater:
        return Updater(self.policy, self._optimizer, Ranks(self.trainer), self.manual_backward)

    def _stateful(self) -> dict[str, Stateful]:
        plugins = {
            "population": self._data.population,
            "curriculum": self._data.curriculum,
            "normalizer": self._normalizer,
        }
        return {name: plugin for name, plugin in plugins.items() if plugin is not None}

    def _plugin_names(self) -> dict[str, str]:
        return {kind: type(plugin).__name__ for kind, plugin in self._stateful().items()}

    def _log(self, values: dict[str, float]) -> None:
        """Every figure is plotted at the number of steps that the weights behind it have had."""
        values = {**values, "step": self._trained_steps}
        self.log_dict({name: float(value) for name, value in values.items()}, batch_size=1)

    def _log_transcript(self, tag: str, meta: MetaEpisode) -> None:
        for logger in self.loggers:
            if isinstance(logger, TensorBoardLogger) and not self.trainer.sanity_checking:
                logger.experiment.add_text(tag, metrics.transcript(meta), self._trained_steps)
