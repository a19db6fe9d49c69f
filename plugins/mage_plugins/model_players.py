"""Opponents that are language models."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from mage_pl import (
    ConfigError,
    Memory,
    PolicySettings,
    ReplySettings,
    RolloutSettings,
    Sampler,
    plugin,
    require_range,
)
from mage_pl.agents import Agent
from mage_pl.files import user_path
from mage_pl.rivals import Rival


@dataclass(kw_only=True)
class _ModelPlayer(Rival):
    temperature: float = 1.0

    def __post_init__(self) -> None:
        require_range(self, "temperature")

    @property
    def greedy(self) -> bool:
        return self.temperature == 0


@dataclass(kw_only=True)
class CheckpointPlayer(_ModelPlayer):
    """Another run's agent, with its own model, replies and memory."""

    path: str

    def prepare(self) -> None:
        self.ways()[1].prepare()

    def ways(self) -> tuple[RolloutSettings, Memory]:
        return self._stored.rollout, self._stored.memory

    def agent(self, host: Any) -> AbstractContextManager[Agent]:
        agent: AbstractContextManager[Agent] = self._stored.host(host).alone(self.temperature)
        return agent

    @cached_property
    def _stored(self) -> Any:
        from mage_pl.training.stored import StoredAgent  # listing plugins must not import torch

        return StoredAgent(user_path(self.path))


@dataclass(kw_only=True)
class SamplerPlayer(_ModelPlayer):
    """A model behind an endpoint, which sees the game as an agent in its seat would."""

    sampler: Sampler
    memory: Memory | None = None  # null for none
    reply: ReplySettings = field(default_factory=ReplySettings)
    temperature: float = 0.7

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.sampler.text_only:
            raise ConfigError(
                "an opponent's sampler must play a model of its own, as `openai` does. "
                "A checkpoint never names a server: add --config with the run's config.yaml"
            )
        if self.reply.format == "choice":
            raise ConfigError("an endpoint cannot constrain a reply: choose another format")
        settings = RolloutSettings(action=self.reply, reflection=self.reply)
        self._ways = settings, self.memory or plugin(Memory, "none")

    def prepare(self) -> None:
        self.sampler.check(PolicySettings())
        self.ways()[1].prepare()

    def ways(self) -> tuple[RolloutSettings, Memory]:
        return self._ways

    def agent(self, host: Any) -> AbstractContextManager[Agent]:
        own = replace(host, policy=None, sampler=self.sampler, settings=self.ways()[0])
        agent: AbstractContextManager[Agent] = own.alone(self.temperature)
        return agent
