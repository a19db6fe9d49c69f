"""The LightningModule. One step plays a batch of groups, assigns credit, and updates."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.loggers import TensorBoardLogger

from mage_pl import compatibility, credit, evaluate, rollout, tasks
from mage_pl.agents import Agent, ModelAgent, Teacher, TextAgent
from mage_pl.chance import derive
from mage_pl.errors import ConfigError
from mage_pl.interfaces import Memory, Normalizer, Objective, Sampler, Stateful
from mage_pl.rollout import play_groups
from mage_pl.schema import resolve, to_plain
from mage_pl.settings import (
    LossSettings,
    OptimizerSettings,
    PanelSettings,
    PolicySettings,
    RolloutSettings,
    WarmStartSettings,
    ever_positive,
)
from mage_pl.tasks import Panel
from mage_pl.training import checkpoint, hardware, loading, metrics, sharding
from mage_pl.training.batch import MicroBatch
from mage_pl.training.data import Batch, MageData
from mage_pl.training.loss import Terms, imitation_loss
from mage_pl.training.parallel import Ranks
from mage_pl.training.policy import Policy
from mage_pl.training.ppo import PPO
from mage_pl.training.update import Updater
from mage_pl.types import MetaEpisode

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
        temperature = self._rollout.temperature
        with timed("rollout"), self._agent(temperature) as agent:
            play = partial(updater.ranks.play, agent=agent)
            groups = play_groups(batch.tasks, batch.group_size, self._rollout, self._memory, play)
        with timed("credit"):
            for group in groups:
                credit.assign(group, self._objective, self._normalizer)
        with timed("update"):
            minibatches = updater.minibatches(groups, derive(self._data._seed, "minibatches", step))
            ppo = PPO(updater, self._loss, temperature, self._sampler.exact, step)
            learned = ppo.learn(minibatches, self.optimizers())
        for plugin in self._stateful().values():
            plugin.update(groups)

        self._log(metrics.of_step(groups, learned) | timed.report(groups))
        if step % _TRANSCRIPT_EVERY == 0:
            self._log_transcript("transcript", next(g.members[0] for g in groups if g.members))
        self._trained_steps = step + 1
        return {"groups": groups}

    def on_train_start(self) -> None:
        """The warm start. No checkpoint precedes it, so a resumed run has had it."""
        if self.global_step:
            return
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

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True  # which makes Lightning validate the last weights

    # Evaluation

    def validation_step(self, panel: Panel, batch_idx: int) -> None:
        played = self._play_panel(panel)
        values = metrics.of_panel("val", played)
        self._log(values | {MONITOR: values[f"val_reward/episode_{self._rollout.episodes}"]})
        self._log_transcript("val_transcript", played.metas[0])
        if self.trainer.state.fn == "validate":
            self._summarize("validation", panel, played)

    def test_step(self, panel: Panel, batch_idx: int) -> None:
        played = self._play_panel(panel)
        self._log(metrics.of_panel("test", played))
        self._summarize("in_domain", panel, played)

    def _summarize(self, name: str, panel: Panel, played: evaluate.Played) -> None:
        blanked = self._play_panel(panel, blank=True)
        self.results = {name: evaluate.summarize(panel, self._rollout, played, blanked)}

    def _play_panel(self, panel: Panel, *, blank: bool = False) -> evaluate.Played:
        # A branch finds its forks by being played, so each rank plays all of an exact panel.
        shared = rollout.play if panel.settings.exact else Ranks(self.trainer).play
        with self._panel_agent(panel.settings) as agent:
            play = partial(shared, agent=agent)
            return evaluate.play_panel(panel, self._rollout, self._memory, play, blank=blank)

    def _panel_agent(self, panel: PanelSettings) -> AbstractContextManager[Agent]:
        return self._agent(0 if panel.exact else panel.temperature, panel.top_p, panel.top_k)

    @contextmanager
    def _agent(self, temperature: float, top_p: float = 1.0, top_k: int = 0) -> Iterator[Agent]:
        """An agent with the present weights."""
        sampler, decoding = self._sampler, (temperature, top_p, top_k)
        try:
            if sampler.text_only:
                sampler.load(None)
                yield TextAgent(self._rollout.max_prompt_tokens, sampler, *decoding)
            else:
                sampler.load(self.policy)
                yield ModelAgent(self.policy.chat, sampler, *decoding)
        finally:
            sampler.unload()

    # Setting up

    def _check(self, data: MageData, *, training: bool) -> None:
        """Refuse what cannot work, before any weights are read."""
        parts = self._rollout, self._memory, self._sampler, self._warm_start
        compatibility.check(data.env, *parts, training=training)
        tasks.prepare(data.env, data._opponents("train"), "train" if training else "test")
        self._memory.prepare()
        self._sampler.check(self._policy_settings)
        if not self._sampler.text_only:
            self._source = self._source or loading.find(self._policy_settings)

    def setup(self, stage: str) -> None:
        self._check(self._data, training=stage == "fit")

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
        }

    def on_load_checkpoint(self, saved: dict[str, Any]) -> None:
        checkpoint.require_match(saved, self._policy_settings, self.policy)
        self._trained_steps = saved["global_step"]
        states = checkpoint.section(saved)["plugins"] if self.trainer.state.fn == "fit" else {}
        for name, plugin in self._stateful().items():
            if states.get(name):
                plugin.load_state_dict(states[name])

    # Plumbing

    @property
    def _data(self) -> MageData:
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, MageData):
            raise ConfigError("pass a MageData to the trainer, as `datamodule`")
        return data

    def _updater(self) -> Updater:
        return Updater(self.policy, self._optimizer, Ranks(self.trainer), self.manual_backward)

    def _stateful(self) -> dict[str, Stateful]:
        plugins = {
            "population": self._data.population,
            "curriculum": self._data.curriculum,
            "normalizer": self._normalizer,
        }
        return {name: plugin for name, plugin in plugins.items() if plugin is not None}

    def _log(self, values: dict[str, float]) -> None:
        """Every figure is plotted at the number of steps that the weights behind it have had."""
        values = {**values, "step": self._trained_steps}
        self.log_dict({name: float(value) for name, value in values.items()}, batch_size=1)

    def _log_transcript(self, tag: str, meta: MetaEpisode) -> None:
        for logger in self.loggers:
            if isinstance(logger, TensorBoardLogger) and not self.trainer.sanity_checking:
                logger.experiment.add_text(tag, metrics.transcript(meta), self._trained_steps)
