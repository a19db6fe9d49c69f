"""The agent in a checkpoint, outside any run."""

from dataclasses import replace
from pathlib import Path

import torch

from mage_pl import schema
from mage_pl.errors import ConfigError
from mage_pl.interfaces import Memory, Sampler
from mage_pl.settings import RolloutSettings
from mage_pl.training import checkpoint, loading
from mage_pl.training.host import Host
from mage_pl.training.policy import Policy


class StoredAgent:
    """Its settings are read at once, and its model when it first plays."""

    def __init__(self, path: Path) -> None:
        self._path = checkpoint.locate(path)
        saved = checkpoint.read(self._path)
        stored = checkpoint.section(saved).get("config")
        if not stored:
            raise ConfigError(f"{self._path} holds no config, as `mage fit` did not write it")
        self.rollout = schema.read(RolloutSettings, stored["model"]["rollout"], "rollout")[0]
        self.memory = schema.read(Memory, stored["model"]["memory"], "memory")[0]
        settings = replace(checkpoint.stored_policy(saved), trust_remote_code=False)
        self._source, self._saved = loading.find(settings), saved
        self._policy: Policy | None = None

    def host(self, beside: Host) -> Host:
        """On the device and at the precision of the agent that it meets."""
        if self._policy is None:
            dtype = beside.policy.dtype if beside.policy else torch.float32
            self._policy = Policy(self._source, self.rollout, dtype)
            checkpoint.restore(self._saved, self._source.settings, self._policy)
            self._saved = {}
        self._policy.to(beside.policy.device if beside.policy else "cpu")
        return Host(self._policy, schema.plugin(Sampler, "local"), self.rollout, self.memory)
