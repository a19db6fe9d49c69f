"""FSDP, applied to a policy from outside: sharding it, and gathering it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import FSDPModule, fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor
from transformers.modeling_layers import GradientCheckpointingLayer

from mage_pl.core.errors import ConfigError

if TYPE_CHECKING:
    from mage_pl.model.policy import Policy


def whole(tensor: Tensor) -> Tensor:
    """A sharded tensor, gathered."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def like(tensor: Tensor, weight: Tensor) -> Tensor:
    """This rank's part of a whole tensor, if `weight` is sharded."""
    if not isinstance(weight, DTensor):
        return tensor
    return distribute_tensor(tensor, weight.device_mesh, weight.placements, src_data_rank=None)


def layers(model: nn.Module) -> list[Any]:
    """A model's transformer layers."""
    return [layer for layer in model.modules() if isinstance(layer, GradientCheckpointingLayer)]


def shard(policy: "Policy", mesh: DeviceMesh) -> None:
    """One rank has nothing to share, and would only copy every weight again to gather it."""
    if mesh.size() > 1:
        split(policy, mesh)


def split(policy: "Policy", mesh: DeviceMesh) -> None:
    """Shard each transformer layer alone. The embeddings, which may be tied, stay at the root."""
    for model in filter(None, (policy.base, policy.frozen)):
        for layer in layers(model):
            fully_shard(layer, mesh=mesh)
        fully_shard(model, mesh=mesh, reshard_after_forward=True)


@contextmanager
def gathered(policy: "Policy") -> Iterator[None]:
    """Hold the whole model: ranks sample for different times, so a collective would deadlock."""
    sharded: list[Any] = [m for m in policy.base.modules() if isinstance(m, FSDPModule)]
    if policy.is_snapshot:  # it plays on some ranks only, within the agent's own gathering
        if any(isinstance(weight, DTensor) for weight in policy.base.parameters()):
            raise ConfigError("under FSDP, snapshots of the agent need the `local` sampler")
        sharded = []
    for module in sharded:
        module.set_reshard_after_forward(False, recurse=False)
        module.unshard()
    try:
        yield
    finally:
        for module in sharded:
            module.set_reshard_after_forward(True, recurse=False)
            module.reshard()
