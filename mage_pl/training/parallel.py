"""What ranks do together. With one process, each of these is the plain thing."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import accumulate
from typing import Any, TypeVar

import torch.distributed as dist
from lightning import Trainer
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor
from torch.distributed.tensor import DTensor

from mage_pl import rollout
from mage_pl.agents import Agent
from mage_pl.errors import ConfigError, RunError
from mage_pl.meta_episode import Match

T = TypeVar("T")
_NO_TASK: Any = None


class Ranks:
    """This process among the others. Groups are dealt to the ranks in turn."""

    def __init__(self, trainer: Trainer) -> None:
        self._strategy = trainer.strategy
        self.rank, self.count = trainer.global_rank, trainer.world_size

    def owns(self, group: int) -> bool:
        return group % self.count == self.rank

    def gather(self, value: T) -> list[T]:
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        dist.all_gather_object(values, value)
        return values

    def play(self, matches: Sequence[Match], agent: Agent) -> rollout.Results:
        """Play this rank's groups, and return all ranks', so that every rank's plugins see all."""
        if self.count == 1:
            return rollout.play(matches, agent)
        groups = [n - 1 for n in accumulate(int(match.member == 0) for match in matches)]
        mine = [match for match, group in zip(matches, groups, strict=True) if self.owns(group)]
        sent: rollout.Results | Exception
        try:  # every rank has the tasks, which need not be picklable
            sent = [_with_task(result, _NO_TASK) for result in rollout.play(mine, agent)]
        except (ConfigError, RunError) as error:
            sent = error
        received = []
        for theirs in self.gather(sent):
            if isinstance(theirs, Exception):
                raise theirs
            received.append(iter(theirs))
        return [
            _with_task(next(received[group % self.count]), match.task)
            for match, group in zip(matches, groups, strict=True)
        ]

    def syncing(self, last: bool) -> AbstractContextManager[Any]:
        """DDP averages gradients in an update's last backward pass only. FSDP does in each."""
        if isinstance(self._strategy, DDPStrategy) and not last:
            return self._strategy.block_backward_sync()
        return nullcontext()


def whole(tensor: Tensor) -> Tensor:
    """A sharded tensor, gathered."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def _with_task(result: Any, task: Any) -> Any:
    return result if isinstance(result, str) else replace(result, task=task)
