"""Opponents that are language models. Their turns are batched as the agent's are."""

from abc import abstractmethod
from collections import Counter
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import Any

from mage_pl.agents import Agent
from mage_pl.chance import Chance
from mage_pl.errors import ConfigError
from mage_pl.interfaces import Memory, Player
from mage_pl.mind import Ask
from mage_pl.settings import RolloutSettings
from mage_pl.types import Reply


class Rival(Player):
    """It sees what an agent in its seat would, and keeps a memory of its own."""

    reads = True

    @property
    def greedy(self) -> bool:
        """It never samples, so that an exact panel can list what it does."""
        return False

    @abstractmethod
    def agent(self, host: Any) -> AbstractContextManager[Agent]:
        """Who answers for it. `host` is the `Host` of the agent that it plays against."""

    def ways(self) -> tuple[RolloutSettings, Memory] | None:
        """How it replies and remembers; `None` for as the agent does."""
        return None

    def act(self, state: Any, luck: Chance) -> Any:
        raise ConfigError("this environment has no seat for an opponent that is a model")


@dataclass(eq=False)
class Snapshot(Rival):
    """The agent as it was: weights from `Arena.snapshot`, over the one base model."""

    weights: dict[str, Any]

    def agent(self, host: Any) -> AbstractContextManager[Agent]:
        agent: AbstractContextManager[Agent] = host.frozen(self.weights)
        return agent


class Router:
    """Sends each question to whoever must answer it. Rivals are started as they are needed."""

    def __init__(self, agent: Agent, host: Any, held: ExitStack) -> None:
        self._agents, self._host, self._held = {id(None): agent}, host, held
        self._pending: Counter[int] = Counter()

    def submit(self, key: int, ask: Ask) -> None:
        speaker = id(ask.speaker)
        if speaker not in self._agents:
            if not isinstance(ask.speaker, Rival):
                raise ConfigError("only the built-in model opponents may set `reads`")
            self._agents[speaker] = self._held.enter_context(ask.speaker.agent(self._host))
        self._pending[speaker] += 1
        self._agents[speaker].submit(key, ask)

    def poll(self) -> list[tuple[int, Reply]]:
        replies = []
        for speaker, agent in self._agents.items():
            if self._pending[speaker]:
                replies += (done := agent.poll())
                self._pending[speaker] -= len(done)
        return replies
