"""The ranks of a Lightning trainer."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch.distributed as dist
from lightning import Trainer
from lightning.pytorch.strategies import DDPStrategy

from mage_pl.core.ranks import Ranks, T


class TrainerRanks(Ranks):
    def __init__(self, trainer: Trainer) -> None:
        self._strategy = trainer.strategy
        self.rank, self.count = trainer.global_rank, trainer.world_size
        self.node = trainer.node_rank

    def gather(self, value: T) -> list[T]:
        values = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value)
        return values

    def syncing(self, last: bool) -> AbstractContextManager[Any]:
        """DDP averages gradients in an update's last backward pass only. FSDP does in each."""
        if isinstance(self._strategy, DDPStrategy) and not last:
            return self._strategy.block_backward_sync()
        return nullcontext()
