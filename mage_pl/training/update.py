"""One optimizer update: micro-batches, the mean over all ranks' tokens, and the safety checks."""

import math
import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mage_pl.core.errors import RunError
from mage_pl.core.settings import OptimizerSettings
from mage_pl.core.trajectory import Group, Reply, Turn
from mage_pl.model.policy import Policy
from mage_pl.model.shards import whole
from mage_pl.training.batch import MicroBatch, pack, trained_tokens
from mage_pl.training.loss import Terms
from mage_pl.training.parallel import TrainerRanks

Loss = Callable[[MicroBatch], Terms]
_FILLER = Turn(0, "act", "", Reply(prompt_ids=(0,), ids=(0,), logprobs=(0.0,)))


@dataclass(frozen=True)
class Updater:
    policy: Policy
    settings: OptimizerSettings
    ranks: TrainerRanks
    backward: Callable[[Tensor], None]

    @property
    def parameters(self) -> list[torch.nn.Parameter]:
        return [parameter for parameter in self.policy.parameters() if parameter.requires_grad]

    def adamw(self) -> torch.optim.AdamW:
        """An optimizer with no settings: `update` gives them, so a checkpoint's never count."""
        return torch.optim.AdamW(self.parameters)

    def own_turns(self, groups: Sequence[Group]) -> list[Turn]:
        own = (group for number, group in enumerate(groups) if self.ranks.owns(number))
        return [turn for group in own for meta in group.members for turn in meta.turns]

    def minibatches(self, groups: Sequence[Group], seed: int) -> list[list[Turn]]:
        """This rank's part of each minibatch. The minibatches do not depend on the ranks."""
        turns = [turn for group in groups for meta in group.members for turn in meta.turns]
        own, shuffle = set(map(id, self.own_turns(groups))), random.Random(seed).shuffle
        count = max(len(turns), 1)  # a step with nothing to train on still counts as one
        size, minibatches = self.settings.minibatch_turns or count, []
        for _ in range(self.settings.epochs):
            shuffle(turns)
            minibatches += [turns[start : start + size] for start in range(0, count, size)]
        return [[turn for turn in minibatch if id(turn) in own] for minibatch in minibatches]

    def micro_batches(self, turns: Sequence[Turn]) -> list[tuple[MicroBatch, float]]:
        """Micro-batches and their weights. Every rank makes as many passes, some with weight 0."""
        budget, as_tree = self.settings.micro_batch_tokens, self.policy.uses_tree
        packed = pack(turns, budget, as_tree=as_tree, switch=self.policy.switch)
        batches = [(batch, 1.0) for batch in packed]
        missing = max(*self.ranks.gather(len(batches)), 1) - len(batches)
        return batches + [(next(pack([_FILLER], budget, as_tree=as_tree)), 0.0)] * missing

    def update(
        self, turns: Sequence[Turn], loss: Loss, optimizer: torch.optim.Optimizer, lr: float
    ) -> dict[str, float]:
        """Train on this rank's turns, and return each term's mean over all ranks' tokens."""
        means, s = self.gradient(turns, loss), self.settings
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, s.max_grad_norm or math.inf)
        means["grad_norm"] = whole(norm).item()
        for name in ("loss", "grad_norm"):
            if not math.isfinite(means[name]):
                raise RunError(f"the {name} is not finite ({means[name]})")
        for group in optimizer.param_groups:
            group.update(lr=lr, betas=s.betas, eps=s.eps, weight_decay=s.weight_decay)
            if not self.policy.settings.lora:  # all weights at once would need a copy of them
                group.update(foreach=False)
        optimizer.step()
        self.policy.backend.weights_changed()
        optimizer.zero_grad()
        if not whole(torch.nn.utils.get_total_norm(self.parameters)).isfinite():
            raise RunError("the weights are not finite after the update")
        return {**means, "lr": lr}

    def gradient(self, turns: Sequence[Turn], loss: Loss) -> dict[str, float]:
        """Accumulate the gradient of the mean loss, the same however the turns are split."""
        batches = self.micro_batches(turns)
        tokens = max(sum(self.ranks.gather(trained_tokens(turns))), 1)
        sums: Counter[str] = Counter()
        for number, (batch, weight) in enumerate(batches, 1):
            with self.ranks.syncing(last=number == len(batches)):
                terms = loss(batch)
                # Ranks' gradients are averaged, and their sum is wanted.
                self.backward(terms["loss"] * (weight * self.ranks.count / tokens))
            sums.update({name: weight * term.item() / tokens for name, term in terms.items()})
            sums.update({"computed_tokens": weight * batch.size(self.policy.uses_tree)})
        everyone = self.ranks.gather(sums)
        return {name: sum(theirs[name] for theirs in everyone) for name in sums}
