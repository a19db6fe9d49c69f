"""Opponents that are language models. Their turns are batched as the agent's are."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mage_pl.core.chance import Chance
from mage_pl.core.environment import Player
from mage_pl.core.errors import ConfigError, require_range
from mage_pl.core.plugins import Memory
from mage_pl.core.settings import RolloutSettings
from mage_pl.core.trajectory import Reply
from mage_pl.rollout.participant import Ask
from mage_pl.rollout.responders import Responder

if TYPE_CHECKING:
    from mage_pl.rollout.runner import Runner


class ModelOpponent(Player):
    """It sees what an agent in its seat would, and keeps a memory of its own."""

    reads = True
    temperature: float | None = None  # `None` for as the agent samples

    def __post_init__(self) -> None:
        require_range(self, "temperature")

    @property
    def greedy(self) -> bool:
        """It never samples, so that an exact panel can list what it does."""
        return self.temperature == 0

    @abstractmethod
    def responder(self, runner: "Runner") -> AbstractContextManager[Responder]:
        """Who answers for it. `runner` is that of the agent that it plays against."""

    def ways(self) -> tuple[RolloutSettings, Memory] | None:
        """How it replies and remembers; `None` for as the agent does."""
        return None

    def act(self, state: Any, luck: Chance) -> Any:
        raise ConfigError("this environment has no seat for an opponent that is a model")


@dataclass(eq=False)
class Snapshot(ModelOpponent):
    """The agent as it was: weights from `Arena.snapshot`, over the one base model."""

    weights: dict[str, Any]

    def responder(self, runner: "Runner") -> AbstractContextManager[Responder]:
        return runner.frozen(self.weights)


@dataclass(eq=False)
class Mirror(ModelOpponent):
    """The agent as it is now, which learns from this seat too."""

    @property
    def greedy(self) -> bool:
        return True  # on an exact panel, as the agent is

    def responder(self, runner: "Runner") -> AbstractContextManager[Responder]:
        raise NotImplementedError("the router sends its questions to the agent's")


class Router:
    """Sends each question to whoever must answer it. Opponents are started as they are needed."""

    def __init__(self, agent: Responder, runner: Callable[[], "Runner"]) -> None:
        self._responders, self._runner = {id(None): agent}, runner
        self._held: dict[int, ExitStack] = {}
        self._pending: Counter[int] = Counter()

    def submit(self, key: int, ask: Ask) -> None:
        speaker = id(None if isinstance(ask.speaker, Mirror) else ask.speaker)
        if speaker not in self._responders:
            if not isinstance(ask.speaker, ModelOpponent):
                raise ConfigError("only the built-in model opponents may set `reads`")
            held = ExitStack()
            self._responders[speaker] = held.enter_context(ask.speaker.responder(self._runner()))
            self._held[speaker] = held
        self._pending[speaker] += 1
        self._responders[speaker].submit(key, ask)

    def rest(self) -> None:
        """Free the opponents that owe no reply."""
        for speaker in [speaker for speaker in self._held if not self._pending[speaker]]:
            del self._responders[speaker], self._pending[speaker]
            self._held.pop(speaker).close()

    def close(self) -> None:
        self._pending.clear()
        self.rest()

    def poll(self) -> list[tuple[int, Reply]]:
        replies = []
        for speaker, responder in self._responders.items():
            if self._pending[speaker]:
                replies += (done := responder.poll())
                self._pending[speaker] -= len(done)
        return replies
