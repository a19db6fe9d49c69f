"""Where replies are sampled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mage_pl import Completion, Request, Sampler, require_positive

if TYPE_CHECKING:
    from mage_pl.training.policy import Policy


@dataclass(kw_only=True)
class Local(Sampler):
    """Samples from the model in training, in its process, with a cache of shared prefixes."""

    cache_tokens: int = 16384  # requests wait while the cache has no room for them
    batch_tokens: int = 1024  # new tokens in one forward pass

    def __post_init__(self) -> None:
        require_positive(self, "cache_tokens", "batch_tokens")

    def load(self, policy: Policy) -> None:
        from mage_pl.training.engine import Engine  # listing plugins must not import torch

        self._engine = Engine(policy, self.cache_tokens, self.batch_tokens)

    def submit(self, request: Request) -> None:
        self._engine.submit(request)

    def poll(self) -> list[Completion]:
        return self._engine.step()

    def unload(self) -> None:
        del self._engine
