"""Seats the present weights at matches: for training, for panels, and as a frozen opponent."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, Self

from mage_pl.config.schema import plugin
from mage_pl.core.errors import ConfigError
from mage_pl.core.plugins import Memory
from mage_pl.core.ranks import Ranks, T
from mage_pl.core.sampler import LanguageModel, Sampler
from mage_pl.core.settings import PanelSettings, RolloutSettings
from mage_pl.rollout import dealing
from mage_pl.rollout.chat import Chat
from mage_pl.rollout.model_opponents import Router
from mage_pl.rollout.responders import Greedy, ModelResponder, Responder, TextResponder
from mage_pl.rollout.scheduler import PlayAll

EXACT = PanelSettings(exact=True)


class Weights(LanguageModel, Protocol):
    """What the folders with no torch know of the policy."""

    chat: Chat

    def snapshot(self) -> dict[str, Any]: ...

    def take(self, snapshot: dict[str, Any]) -> None: ...

    def with_weights(self, snapshot: dict[str, Any]) -> Self: ...

    def identity(self) -> Any:
        """Plain data that differs between two policies that play differently."""


@dataclass(frozen=True)
class Runner:
    """`policy` is `None` for a sampler that is `text_only`. `make_way` frees one that is in use."""

    policy: Weights | None
    sampler: Sampler
    settings: RolloutSettings
    memory: Memory
    ranks: Ranks = field(default_factory=Ranks)
    make_way: Callable[[], None] = field(default=lambda: None)

    @contextmanager
    def playing(self) -> Iterator[PlayAll]:
        """Plays matches as training does."""
        with self.responder(self.settings.temperature) as responder:
            yield partial(dealing.play, responder=responder, ranks=self.ranks)

    @contextmanager
    def evaluating(self, panel: PanelSettings) -> Iterator[PlayAll]:
        # A branch finds its forks by being played, so each rank plays all of an exact panel.
        ranks = Ranks() if panel.exact else self.ranks
        with self.responder(*panel.decoding) as responder:
            yield partial(dealing.play, responder=responder, ranks=ranks)

    def trying(self, work: Callable[[PlayAll], T], panel: PanelSettings | None = None) -> T:
        """What `work` makes of playing as that panel does, or else as training does.

        It is called again if the sampler is lost.
        """

        def once() -> T:
            with self.evaluating(panel) if panel else self.playing() as play:
                return work(play)

        return self.ranks.replayed(once)

    @contextmanager
    def responder(self, *decoding: float) -> Iterator[Responder]:
        """Answers for the present weights, and for any opponents that are models."""
        self.make_way()
        with self.alone(*decoding) as agent, closing(Router(agent, lambda: self)) as router:
            yield router

    @contextmanager
    def alone(self, *decoding: float) -> Iterator[Responder]:
        """`decoding` is the temperature, and then any top-p and top-k."""
        sampler = self.sampler
        responder: Responder
        try:
            sampler.load(self.policy)
            if self.policy is None:
                responder = TextResponder(self.settings.max_prompt_tokens, sampler, *decoding)
            else:
                config = self.policy.model.config.get_text_config()
                size = getattr(config, "vocab_size", 0)
                responder = ModelResponder(self.policy.chat, sampler, *decoding, vocabulary=size)
            yield responder if decoding[0] else Greedy(responder)
        finally:
            sampler.unload()

    def frozen(self, weights: dict[str, Any]) -> AbstractContextManager[Responder]:
        """Other weights over the same base model, sampled in this process."""
        if self.policy is None:
            raise ConfigError("a snapshot needs the model that it was taken from")
        policy = self.policy.with_weights(weights)
        sampler = replace(self.sampler) if self.sampler.exact else plugin(Sampler, "local")  # type: ignore[type-var]
        return replace(self, policy=policy, sampler=sampler).alone(self.settings.temperature)
