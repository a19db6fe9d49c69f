"""A step's updates, over its minibatches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from mage_pl.settings import LossSettings, value_at
from mage_pl.training.batch import MicroBatch
from mage_pl.training.loss import Terms, policy_loss
from mage_pl.training.update import Updater
from mage_pl.types import Turn


@dataclass(frozen=True)
class PPO:
    """`exact_sampler` says that sampled log-probabilities are the trainer's own."""

    updater: Updater
    settings: LossSettings
    temperature: float
    exact_sampler: bool
    step: int

    def learn(self, minibatches: Sequence[list[Turn]], counted: Any) -> dict[str, float]:
        """Lightning counts a step for each use of `counted`, so only the last update uses it."""
        lr, logs = value_at(self.updater.settings.lr, self.step), []
        old = [] if self.exact_sampler else self._logprobs(minibatches[1:])
        for number, turns in enumerate(minibatches, 1):
            optimizer = counted if number == len(minibatches) else counted.optimizer
            loss = partial(self._loss, first=number == 1, old=old)
            logs.append(self.updater.update(turns, loss, optimizer, lr))
        return {name: fmean(log[name] for log in logs) for name in logs[0]}

    def _loss(self, batch: MicroBatch, first: bool, old: list[Tensor]) -> Terms:
        policy, reference = self.updater.policy, None
        if value_at(self.settings.kl, self.step):
            with policy.reference():
                reference = batch.score(policy, self.temperature).logprob
        tokens = batch.score(policy, self.temperature)
        # The first update meets the weights that played, so it needs no pass for old values.
        before = tokens.logprob.detach() if first else old.pop(0) if old else tokens.sampled_logprob
        return policy_loss(tokens, before, reference, self.settings, self.step)

    @torch.no_grad()
    def _logprobs(self, minibatches: Sequence[list[Turn]]) -> list[Tensor]:
        """Of each micro-batch, in the order in which the updates will meet them."""
        return [
            batch.score(self.updater.policy, self.temperature).logprob
            for turns in minibatches
            for batch, _ in self.updater.micro_batches(turns)
        ]
