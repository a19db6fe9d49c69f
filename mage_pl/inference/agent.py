"""The agent in a checkpoint, outside any run."""

from dataclasses import replace
from pathlib import Path

import torch

from mage_pl.config import interpolation, schema
from mage_pl.core.errors import ConfigError
from mage_pl.core.plugins import Memory, Sampler
from mage_pl.core.settings import RolloutSettings
from mage_pl.model import checkpoint
from mage_pl.model.policy import Policy
from mage_pl.rollout.runner import Runner


class StoredAgent:
    """Its settings are read at once, and its model when it first plays."""

    def __init__(self, path: Path) -> None:
        self._path = checkpoint.locate(path)
        saved = checkpoint.read(self._path)
        stored = interpolation.resolve(checkpoint.safe_config(saved))["model"]
        if "rollout" not in stored:
            raise ConfigError(f"{self._path} holds no config, as `mage fit` did not write it")
        self.rollout: RolloutSettings = schema.read(RolloutSettings, stored["rollout"], "rollout")[
            0
        ]
        self.memory: Memory = schema.read(Memory, stored["memory"], "memory")[0]
        settings = replace(checkpoint.stored_policy(saved), trust_remote_code=False)
        self._source, self._saved = checkpoint.find_base(saved, settings), saved
        self._policy: Policy | None = None

    def runner(self, beside: Runner) -> Runner:
        """On the device and at the precision of the agent that it meets."""
        other = beside.policy if isinstance(beside.policy, Policy) else None
        if self._policy is None:
            self._policy = Policy(
                self._source, self.rollout, other.dtype if other else torch.float32
            )
            checkpoint.restore(self._saved, self._policy)
            self._saved = {}
        self._policy.to(other.device if other else "cpu")
        return Runner(self._policy, schema.plugin(Sampler, "local"), self.rollout, self.memory)
