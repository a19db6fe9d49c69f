"""The plugin kind for samplers, and what one is told of the run that it serves."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from mage_pl.core.messages import Completion, Request
from mage_pl.core.ranks import Ranks
from mage_pl.core.settings import PolicySettings, RolloutSettings


class LanguageModel(Protocol):
    """What a sampler is given to load. Under FSDP, every rank must call a method if one does."""

    model: Any  # of transformers, or of PEFT
    tokenizer: Any

    def save_adapter(self, folder: Path | None) -> None:
        """Write a PEFT adapter. A rank that gives no folder only sends its shards."""

    def save_weights(self, folder: Path | None) -> None:
        """Write the model without any adapter, in the same way."""


@dataclass(frozen=True)
class Site:
    """Where a sampler works.

    Attributes:
        folder: The run's, if there is a run.
        device: The number of this rank's GPU; `None` on a CPU.
    """

    rollout: RolloutSettings = field(default_factory=RolloutSettings)
    ranks: Ranks = field(default_factory=Ranks)
    folder: Path | None = None
    device: int | None = None


class Sizes(NamedTuple):
    """In bytes: the weights as they are computed with, a token's keys and values, and a device."""

    weights: float
    token: float
    device: float


class Sampler(ABC):
    """Token ids in; token ids, log-probabilities and a finish reason out.

    Attributes:
        exact: Its log-probabilities are the trainer's own, so no pass need recompute them.
        text_only: It plays a model of its own, in text. It can be tested, and not trained.
        remote: It does not touch the policy once `load` has returned, and it can `load` again
            while requests are in flight. To sample beside training, any other is given a copy.
    """

    exact: bool = False
    text_only: bool = False
    remote: bool = False

    def check(self, policy: PolicySettings) -> None:
        """Raise `ConfigError` if a run cannot work. This is called before the model loads."""

    def holds(self, sizes: Sizes) -> float:
        """About how many bytes of a rank's device it takes while it samples."""
        return 0

    def open(self, site: Site) -> None:
        """A trainer calls this on every rank, before the model loads."""

    @abstractmethod
    def load(self, policy: LanguageModel | None) -> None:
        """Take the newest weights, before every batch of rollouts; `None` if `text_only`."""

    @abstractmethod
    def submit(self, request: Request) -> None:
        """Queue a request, and return at once."""

    @abstractmethod
    def poll(self) -> list[Completion]:
        """Work for a short while, and return what has finished."""

    def unload(self) -> None:
        """Free what only sampling needs. This is called after every batch, a failed one too."""

    def close(self) -> None:
        """End what outlasts a batch. This is called however the run ends."""
