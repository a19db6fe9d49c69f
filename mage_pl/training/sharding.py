"""FSDP: shards a policy from outside, through Lightning's ModelParallelStrategy."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from lightning.pytorch.strategies import ModelParallelStrategy
from lightning_utilities import apply_to_collection
from torch import Tensor
from torch.optim import Optimizer

from mage_pl.model.checkpoint import trained
from mage_pl.model.shards import like, whole

# Ranks wait for each other's rollouts, which can end hours apart. Torch allows 30 minutes.
PATIENCE = timedelta(hours=24)


class ShardedStrategy(ModelParallelStrategy):
    """What `--trainer.strategy fsdp` means. Lightning's FSDPStrategy refuses CPUs.

    Checkpoints are one file with whole tensors, as every other strategy writes them.
    """

    lightning_restore_optimizer = True
    restore_checkpoint_after_setup = False  # so `on_fit_start` finds it restored, as under DDP

    def __init__(self, timeout: timedelta = PATIENCE) -> None:
        super().__init__(tensor_parallel_size=1, save_distributed_checkpoint=False, timeout=timeout)

    def setup_environment(self) -> None:
        # With its default size, Lightning would not average over the ranks of one node.
        self._data_parallel_size = self.world_size
        super().setup_environment()

    def lightning_module_state_dict(self) -> dict[str, Any]:
        return {name: self._for_saving(weight) for name, weight in self._trained().items()}

    def optimizer_state(self, optimizer: Optimizer) -> dict[str, Any]:
        return dict(apply_to_collection(optimizer.state_dict(), Tensor, self._for_saving))

    def load_checkpoint(
        self, checkpoint_path: Any, weights_only: bool | None = None
    ) -> dict[str, Any]:
        return self.checkpoint_io.load_checkpoint(checkpoint_path, weights_only=weights_only)

    def load_model_state_dict(self, checkpoint: Mapping[str, Any], strict: bool = True) -> None:
        for name, weight in self._trained().items():
            weight.detach().copy_(like(checkpoint["state_dict"][name], weight))

    def load_optimizer_state_dict(self, checkpoint: Mapping[str, Any]) -> None:
        (optimizer,), (saved,) = self.optimizers, checkpoint["optimizer_states"]
        weights = optimizer.param_groups[0]["params"]
        for index, state in saved["state"].items():
            state |= {k: like(v, weights[index]) for k, v in state.items() if k != "step"}
        optimizer.load_state_dict(saved)

    def _for_saving(self, tensor: Tensor) -> Tensor | None:
        """Every rank takes part in gathering, and only the one that writes keeps the result."""
        gathered = whole(tensor.detach())
        return gathered.cpu() if self.is_global_zero else None

    def _trained(self) -> dict[str, Tensor]:
        module: Any = self.lightning_module
        return trained(module.policy)
