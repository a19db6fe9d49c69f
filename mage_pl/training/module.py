"""The LightningModule. One step plays a batch of groups, assigns credit, and updates."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import fmean
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.loggers import TensorBoardLogger

from mage_pl import credit, evaluate, rollout
from mage_pl.agents import ModelAgent, Teacher
from mage_pl.chance import derive
from mage_pl.errors import ConfigError
from mage_pl.interfaces import Memory, Normalizer, Objective, Sampler, Stateful
from mage_pl.rollout import PlayAll, play_groups
from mage_pl.schema import resolve, to_plain
from mage_pl.settings import (
    LossSettings,
    OptimizerSettings,
    PolicySettings,
    RolloutSettings,
    WarmStartSettings,
    ever_positive,
    value_at,
)
from mage_pl.tasks import Panel
from mage_pl.training import checkpoint, loading, metrics, sharding
from mage_pl.training.batch import MicroBatch
from mage_pl.training.data import Batch, MageData
from mage_pl.training.loss import Terms, imitation_loss, policy_loss
from mage_pl.training.parallel import Ranks
from mage_pl.training.policy import Policy
from mage_pl.training.update import Updater
from mage_pl.types import Group, MetaEpisode

TRANSCRIPT_EVERY = 5
MONITOR = "val_reward/last_episode"
_DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16}


class MageModule(LightningModule):
    """Who plays, and how it learns.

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
        self.trained_steps = 0
        self.results: dict[str, Any] = {}
        if warm_start.steps and not (self._memory.reflects and rollout.episodes > 1):
            raise ConfigError(
                "a warm start teaches reflections, and this memory or a single episode has none; "
                "set model.warm_start.steps to 0"
            )

    # Training

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        step, timed = self.global_step, metrics.Stopwatch()
        with timed("rollout"), self._playing(self._rollout.temperature) as play:
            groups = play_groups(batch.tasks, batch.group_size, self._rollout, self._memory, play)
        with timed("credit"):
            for group in groups:
                credit.assign(group, self._objective, self._normalizer)
        with timed("update"):
            learned = self._learn(groups, step)
        for plugin in self._stateful().values():
            plugin.update(groups)
        self.trained_steps = step + 1
        self._log({**metrics.of_step(groups), **learned, **timed.report(groups)})
        if step % TRANSCRIPT_EVERY == 0:
            self._log_transcript("transcript", next(g.members[0] for g in groups if g.members))
        return {"groups": groups}

    def _learn(self, groups: Sequence[Group], step: int) -> dict[str, float]:
        def loss(batch: MicroBatch) -> Terms:
            temperature, reference = self._rollout.temperature, None
            if value_at(self._loss.kl, step):
                with self.policy.reference():
                    reference = batch.score(self.policy, temperature).logprob
            return policy_loss(batch.score(self.policy, temperature), reference, self._loss, step)

        updater, lr = self._updater(), value_at(self._optimizer.lr, step)
        *early, last = updater.minibatches(groups, derive(self._data.seed, "minibatches", step))
        # Lightning counts a step for each use of its wrapper, so only the last update uses it.
        counted: Any = self.optimizers()
        logs = [updater.update(turns, loss, counted.optimizer, lr) for turns in early]
        logs.append(updater.update(last, loss, counted, lr))
        return {f"update/{name}": fmean(log[name] for log in logs) for name in logs[0]}

    def on_train_start(self) -> None:
        """The warm start. No checkpoint precedes it, so a resumed run has had it."""
        if self.global_step:
            return
        updater, warm = self._updater(), self._warm_start
        optimizer, teach = updater.adamw(), partial(rollout.play, agent=Teacher(self.policy.chat))
        for step in range(warm.steps):
            tasks = self._data.draw(warm.tasks, "warm start", step)
            groups = play_groups(tasks, 1, self._rollout, self._memory, teach)
            # The teacher's moves have no tokens, so only its reflections are trained on.
            log = updater.update(updater.own_turns(groups), self._imitate, optimizer, warm.lr)
            for logger in self.loggers:
                logger.log_metrics({"warm_start/loss": log["loss"]}, step)
            self.print(f"warm start {step + 1}/{warm.steps}: loss {log['loss']:.3f}")

    def _imitate(self, batch: MicroBatch) -> Terms:
        return imitation_loss(batch.score(self.policy, self._rollout.temperature))

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True  # which makes Lightning validate the last weights

    # Evaluation

    def validation_step(self, panel: Panel, batch_idx: int) -> None:
        played = self._play_panel(panel)
        values = metrics.outcomes(played.metas, played.weights) | metrics.replies(played.metas)
        values = {f"val_{name}": value for name, value in values.items()}
        self._log(values | {MONITOR: values[f"val_reward/episode_{self._rollout.episodes}"]})
        self._log_transcript("val_transcript", played.metas[0])
        if self.trainer.state.fn == "validate":
            self._summarize("validation", panel, played)

    def test_step(self, panel: Panel, batch_idx: int) -> None:
        played = self._play_panel(panel)
        values = metrics.outcomes(played.metas, played.weights)
        self._log({f"test_{name}": value for name, value in values.items()})
        self._summarize("in_domain", panel, played)

    def _summarize(self, name: str, panel: Panel, played: evaluate.Played) -> None:
        blanked = self._play_panel(panel, blank=True)
        self.results = {name: evaluate.summarize(panel, self._rollout, played, blanked)}

    def _play_panel(self, panel: Panel, *, blank: bool = False) -> evaluate.Played:
        s = panel.settings
        # A branch learns its forks by being played, so every rank plays an exact panel whole.
        with self._playing(0 if s.exact else s.temperature, s.top_p, s.top_k, s.exact) as play:
            return evaluate.play_panel(panel, self._rollout, self._memory, play, blank=blank)

    # Setting up

    def check(self, data: MageData) -> None:
        """Refuse what cannot work, before any weights are read."""
        reflects = self._memory.reflects and self._rollout.episodes > 1
        if reflects and self._rollout.reflection.format == "choice" and not data.env.notes:
            raise ConfigError(
                "model.rollout.reflection.format is `choice`, and the environment has no `notes`"
            )
        self._source = self._source or loading.find(self._policy_settings)

    def setup(self, stage: str) -> None:
        self.check(self._data)

    def configure_model(self) -> None:
        if hasattr(self, "policy"):
            return
        if self.trainer.precision not in _DTYPES:
            raise ConfigError(f"trainer.precision must be one of: {', '.join(_DTYPES)}")
        assert self._source is not None
        dtype, needs_reference = _DTYPES[self.trainer.precision], ever_positive(self._loss.kl)
        self.policy = Policy(
            self._source, self._rollout, dtype, self._data.seed, reference=needs_reference
        )
        if self.device_mesh is not None:
            sharding.shard(self.policy, self.device_mesh["data_parallel"])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self._updater().adamw()

    def on_save_checkpoint(self, saved: dict[str, Any]) -> None:
        saved["state_dict"] = {name: saved["state_dict"][name] for name in self._trained_shapes()}
        saved[checkpoint.SECTION] = {
            **saved.get(checkpoint.SECTION, {}),
            "version": checkpoint.VERSION,
            "policy": to_plain(self._policy_settings),
            "plugins": {name: plugin.state_dict() for name, plugin in self._stateful().items()},
        }

    def on_load_checkpoint(self, saved: dict[str, Any]) -> None:
        checkpoint.require_match(saved, to_plain(self._policy_settings), self._trained_shapes())
        self.trained_steps = saved["global_step"]
        if self.trainer.state.fn == "fit":
            for name, plugin in self._stateful().items():
                plugin.load_state_dict(checkpoint.section(saved)["plugins"][name])

    # Plumbing

    @property
    def _data(self) -> MageData:
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, MageData):
            raise ConfigError("pass a MageData to the trainer, as `datamodule`")
        return data

    @contextmanager
    def _playing(
        self, temperature: float, top_p: float = 1.0, top_k: int = 0, alone: bool = False
    ) -> Iterator[PlayAll]:
        """A way to play matches with the present weights: shared among the ranks, or alone."""
        agent = ModelAgent(self.policy.chat, self._sampler, temperature, top_p, top_k)
        with sharding.gathered(self.policy):
            self._sampler.load(self.policy)
            try:
                yield partial(rollout.play if alone else Ranks(self.trainer).play, agent=agent)
            finally:
                self._sampler.unload()

    def _updater(self) -> Updater:
        return Updater(self.policy, self._optimizer, Ranks(self.trainer), self.manual_backward)

    def _stateful(self) -> dict[str, Stateful]:
        plugins = {
            "population": self._data.population,
            "curriculum": self._data.curriculum,
            "normalizer": self._normalizer,
        }
        return {name: plugin for name, plugin in plugins.items() if plugin is not None}

    def _trained_shapes(self) -> dict[str, torch.Size]:
        return {name: p.shape for name, p in self.named_parameters() if p.requires_grad}

    def _log(self, values: dict[str, float]) -> None:
        self.log_dict({name: float(value) for name, value in values.items()}, batch_size=1)

    def _log_transcript(self, tag: str, meta: MetaEpisode) -> None:
        for logger in self.loggers:
            if isinstance(logger, TensorBoardLogger) and not self.trainer.sanity_checking:
                logger.experiment.add_text(tag, metrics.transcript(meta), self.trained_steps)
