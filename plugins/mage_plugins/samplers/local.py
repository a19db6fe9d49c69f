"""The built-in sampler."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from mage_pl import Completion, Request, Sampler, Sizes, require_positive


@dataclass(kw_only=True)
class Local(Sampler):
    """Samples from the model in training, in its process, with a cache of shared prefixes."""

    exact = True
    cache_tokens: int = 16384  # requests wait while the cache has no room for them
    batch_tokens: int = 1024  # a pass takes no more prompts once it has this many new tokens
    pack_weights: bool = True  # on a CPU, sample from a faster copy of the weights

    def __post_init__(self) -> None:
        require_positive(self, "cache_tokens", "batch_tokens")
        self._held = ExitStack()

    def holds(self, sizes: Sizes) -> float:
        return self.pack_weights * sizes.weights + self.cache_tokens * sizes.token

    def load(self, policy: Any) -> None:
        from mage_pl.inference import engine
        from mage_pl.model import shards  # listing plugins must not import torch

        # In bfloat16 a token rounds differently alone than in the trainer's whole sequence.
        self.exact = policy.dtype.itemsize == 4
        self._held.enter_context(shards.gathered(policy))
        self._engine = engine.Engine(
            policy, self.cache_tokens, self.batch_tokens, self.pack_weights
        )
        self._held.callback(delattr, self, "_engine")

    def submit(self, request: Request) -> None:
        self._engine.submit(request)

    def poll(self) -> list[Completion]:
        return self._engine.step()

    def unload(self) -> None:
        self._held.close()
