"""A step's updates, over its minibatches."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from mage_pl.algorithm.orchestrator import Learner
from mage_pl.config.sections import ModelConfig
from mage_pl.core.chance import derive
from mage_pl.core.settings import value_at
from mage_pl.core.trajectory import Group, Turn
from mage_pl.training.batch import MicroBatch, Scored, trained_tokens
from mage_pl.training.informed import informed
from mage_pl.training.loss import Terms, policy_loss
from mage_pl.training.update import Updater

_Weigh = Callable[[Scored], Tensor | float]


@dataclass(frozen=True)
class PPO(Learner):
    """The learner of `mage fit`.

    Attributes:
        counted: Lightning's optimizer. It counts a step for each use, so only the last update
            uses it.
        average: The moving average of the weights that a loss may ask for. It outlasts a step.
    """

    updater: Updater
    counted: Any
    config: ModelConfig
    seed: int
    average: dict[str, Tensor] = field(default_factory=dict)

    def watching(self) -> AbstractContextManager[None]:
        if self.config.rollout.max_staleness:
            return nullcontext()
        return self.updater.policy.backend.recording(self.updater.settings.reuse_gb)

    def learn(self, groups: Sequence[Group], step: int) -> dict[str, float]:
        if (device := self.updater.policy.device).type == "cuda":
            torch.cuda.set_device(device)  # each thread has its own
        minibatches = self.updater.minibatches(groups, derive(self.seed, "minibatches", step))
        lr, logs = value_at(self.updater.settings.lr, step), []
        exact = self.config.sampler.exact and not self.config.rollout.max_staleness
        if (plugin := self.config.loss.policy).counterpart:
            temperature = self.config.rollout.temperature
            minibatches = informed(minibatches, plugin, self.updater, temperature, self.average)
            exact = exact and plugin.counterpart != "without_hint"  # not the prompt that was played
        old = [] if exact else self._logprobs(minibatches[1:])
        for number, turns in enumerate(minibatches, 1):
            optimizer = self.counted if number == len(minibatches) else self.counted.optimizer
            weigh = self._reduction(turns)
            loss = partial(self._loss, step=step, first=number == 1, old=old, weigh=weigh)
            logs.append(self.updater.update(turns, loss, optimizer, lr))
        return {name: fmean(log[name] for log in logs) for name in logs[0]}

    def _loss(
        self, batch: MicroBatch, step: int, first: bool, old: list[Tensor], weigh: _Weigh
    ) -> Terms:
        policy, reference = self.updater.policy, None
        if value_at(self.config.loss.kl, step):
            with policy.reference():
                reference = batch.score(policy, self.config.rollout.temperature).logprob
        tokens = batch.score(policy, self.config.rollout.temperature)
        # The first update meets the weights that the step began with, so it needs no old values.
        before = tokens.logprob.detach() if first else old.pop(0) if old else tokens.sampled_logprob
        return policy_loss(tokens, before, reference, self.config.loss, step, weigh(tokens))

    def _reduction(self, turns: Sequence[Turn]) -> _Weigh:
        """What each token must weigh for the update's mean over tokens to be the plugin's."""
        reduction, rollout = self.config.loss.policy.reduction, self.config.rollout
        if reduction == "tokens":
            return lambda tokens: 1.0
        own = [length for turn in turns if (length := trained_tokens([turn]))]
        lengths = [length for theirs in self.updater.ranks.gather(own) for length in theirs]
        mean = fmean(lengths or [1])
        if reduction == "replies":
            return lambda tokens: mean / tokens.length
        return lambda tokens: mean / rollout.action.max_tokens

    @torch.no_grad()
    def _logprobs(self, minibatches: Sequence[list[Turn]]) -> list[Tensor]:
        """Of each micro-batch, in the order in which the updates will meet them."""
        return [
            batch.score(self.updater.policy, self.config.rollout.temperature).logprob
            for turns in minibatches
            for batch, _ in self.updater.micro_batches(turns)
        ]
