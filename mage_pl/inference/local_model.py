"""A model that plays beside the agent: a pretrained one, or the agent in a checkpoint."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch

from mage_pl.config import interpolation, schema
from mage_pl.core.errors import ConfigError
from mage_pl.core.plugins import Memory
from mage_pl.core.sampler import Sampler
from mage_pl.core.settings import PolicySettings, RolloutSettings
from mage_pl.model import checkpoint, loading
from mage_pl.model.policy import Policy
from mage_pl.rollout.runner import Runner


@dataclass
class LocalModel:
    """It is found at once, and loaded when it first plays."""

    source: loading.Source
    rollout: RolloutSettings
    memory: Memory
    saved: dict[str, Any] | None = None
    policy: Policy | None = None

    @classmethod
    def pretrained(cls, settings: PolicySettings, rollout: RolloutSettings, memory: Memory) -> Self:
        return cls(loading.find(settings), rollout, memory)

    @classmethod
    def stored(cls, path: Path) -> Self:
        saved = checkpoint.read(path := checkpoint.locate(path))
        model = interpolation.resolve(checkpoint.safe_config(saved))["model"]
        if "rollout" not in model:
            raise ConfigError(f"{path} holds no config, as `mage fit` did not write it")
        rollout, _ = schema.read(RolloutSettings, model["rollout"], "rollout")
        memory, _ = schema.read(Memory, model["memory"], "memory")
        settings = replace(checkpoint.stored_policy(saved), trust_remote_code=False)
        return cls(checkpoint.find_base(saved, settings), rollout, memory, saved)

    def runner(self, beside: Runner) -> Runner:
        """On the device and at the precision of the agent that it meets."""
        other = beside.policy if isinstance(beside.policy, Policy) else None
        if self.policy is None:
            self.policy = Policy(self.source, self.rollout, other.dtype if other else torch.float32)
            if self.saved:
                checkpoint.restore(self.saved, self.policy)
            self.saved = None
        self.policy.to(other.device if other else "cpu")
        return Runner(self.policy, schema.plugin(Sampler, "local"), self.rollout, self.memory)
