"""Before any weights are read: will a run fit its devices, and if not, what should change?"""

import logging
from dataclasses import dataclass

import torch
from lightning import Trainer
from lightning.pytorch.strategies import ModelParallelStrategy

from mage_pl.config.sections import ModelConfig
from mage_pl.core.errors import ConfigError
from mage_pl.core.settings import ever_positive
from mage_pl.model import hardware
from mage_pl.model.footprint import Footprint
from mage_pl.model.loading import Source

log = logging.getLogger(__name__)
_CUDA_CONTEXT = 1.5e9  # with NCCL's buffers and the kernels' workspaces
Parts = dict[str, float]


@dataclass(frozen=True)
class Budget:
    """For one of `ranks`, on a device of `room` bytes."""

    config: ModelConfig
    footprint: Footprint
    room: float
    ranks: int = 1
    on_gpu: bool = True

    def parts(self, *, longest: bool) -> Parts:
        """At the peak of a step, with the `longest` prompts and replies, or else with none."""
        footprint, rollout, sampler = self.footprint, self.config.rollout, self.config.sampler
        held = footprint.held() | ({"CUDA": _CUDA_CONTEXT} if self.on_gpu else {})
        if self.ranks > footprint.shards:
            held["DDP's buffers"] = footprint.trained
        sizes = footprint.sizes(self.room)
        sampling = {"sampler": sampler.holds(sizes if longest else sizes._replace(token=0))}
        if not sampler.remote and (rollout.max_staleness or footprint.shards > 1):
            sampling["a whole copy to sample from"] = footprint.whole
        updating = {"gradients": footprint.gradients()}
        if longest:
            reply = max(rollout.action.max_tokens, rollout.reflection.max_tokens)
            turn = rollout.max_prompt_tokens + reply
            tokens = max(self.config.optimizer.micro_batch_tokens or 2 * turn, turn)
            updating["activations"] = footprint.activations(tokens, tokens)
        if rollout.max_staleness:
            return held | sampling | updating
        return held | max(sampling, updating, key=lambda parts: sum(parts.values()))

    def require_room(self, *, quiet: bool = False) -> None:
        """Refuse what can never fit, and on a GPU say what the longest texts would need."""
        least, most = self.parts(longest=False), self.parts(longest=True)
        if sum(least.values()) > self.room:
            raise ConfigError(f"the run needs at least {self._told(least)}. {self._advice(least)}")
        if quiet or not self.on_gpu:
            return
        if sum(most.values()) <= self.room:
            log.warning("The run needs up to %s.", self._told(most))
        else:
            log.warning(
                "With prompts and replies at their limits, the run will not fit: it needs %s. %s.",
                *(self._told(most), self._advice(most)),
            )

    def _told(self, parts: Parts) -> str:
        where = "on each GPU" if self.on_gpu else "of memory for each rank"
        listed = ", ".join(f"{name} {size / 1e9:.1f}" for name, size in parts.items() if size)
        return f"{sum(parts.values()) / 1e9:.1f} GB {where}, of {self.room / 1e9:.1f} ({listed})"

    def _advice(self, parts: Parts) -> str:
        config, footprint = self.config, self.footprint
        heavy = {name for name, size in parts.items() if size > self.room / 10}
        tips = {
            "set model.policy.activation_checkpointing": "activations" in heavy
            and not config.policy.activation_checkpointing,
            "lower model.optimizer.micro_batch_tokens, or the limits of prompts and replies": (
                "activations" in heavy
            ),
            "lower the sampler's memory_share or cache_tokens": "sampler" in heavy,
            "sample with vLLM": "a whole copy to sample from" in heavy,
            "set model.rollout.max_staleness to 0": config.rollout.max_staleness
            and heavy & {"sampler", "a whole copy to sample from"},
            "set model.loss.kl to 0": "KL's copy" in heavy,
            "train an adapter, with model.policy.lora": not config.policy.lora,
            "set trainer.precision to bf16-mixed": footprint.width == 4 and config.policy.lora,
            "shard over more GPUs, with trainer.strategy fsdp": self.on_gpu,
            "choose a smaller model": True,
        }
        return "To make room, " + "; or ".join(tip for tip, helps in tips.items() if helps)


def of(trainer: Trainer, config: ModelConfig, source: Source) -> Budget:
    device, ranks = trainer.strategy.root_device, trainer.world_size
    shards = ranks if isinstance(trainer.strategy, ModelParallelStrategy) else 1
    width, kl = hardware.dtype(trainer.precision).itemsize, ever_positive(config.loss.kl)
    footprint = Footprint(source.outline(), config.policy, width, shards, kl)
    if on_gpu := device.type == "cuda":
        room: float = torch.cuda.get_device_properties(device).total_memory
    else:
        room = hardware.memory() / trainer.num_devices
    return Budget(config, footprint, room, ranks, on_gpu)
