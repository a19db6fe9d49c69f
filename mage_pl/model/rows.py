"""For models that cannot use a tree: sequences side by side, with the model's own cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor
from torch.nn import functional
from transformers import Cache, DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from mage_pl.core.messages import Tokens

if TYPE_CHECKING:
    from mage_pl.model.policy import Policy


@dataclass
class Rows:
    """The cache is of `sequences`, whose keys are padded on the left to `width`."""

    sequences: list[Tokens]
    cache: Any
    width: int

    @classmethod
    def start(cls, policy: "Policy", sequences: list[Tokens]) -> tuple[Self | None, Tensor]:
        """For sequences of one length: their rows if the model has a cache, and the next logits."""
        width, caches = len(sequences[0]), policy.reuses_rows
        cache = _keeping_all_keys(policy.base.config) if caches else None
        logits, cache = policy(policy.tensor(sequences), [width - 1], cache, use_cache=caches)
        return cls(sequences, cache, width) if isinstance(cache, Cache) else None, logits[:, 0]

    def follow(self, policy: "Policy", longer: list[Tokens]) -> None:
        """Keep a row for each of `longer`, which all go on from a row by one token."""
        parents = [ids[:-1] for ids in longer]
        if parents != self.sequences:
            index = {ids: i for i, ids in enumerate(self.sequences)}
            self.cache.reorder_cache(policy.tensor([index[ids] for ids in parents]))
        self.sequences = longer

    def join(self, others: Sequence[Self]) -> None:
        """Take over rows of other lengths, between `follow` and `compute`."""
        self.sequences = [ids for rows in (self, *others) for ids in rows.sequences]
        self.width = max(map(len, self.sequences)) - 1
        for layers in zip(*(rows.cache.layers for rows in (self, *others)), strict=True):
            for name in vars(layers[0]):
                width = self.width if name in ("keys", "values") else None
                setattr(layers[0], name, _joined([vars(one)[name] for one in layers], width))

    def compute(self, policy: "Policy") -> Tensor:
        """The logits after the tokens that `follow` added."""
        self.width += 1
        lengths, inputs = list(map(len, self.sequences)), {}
        has_keys = any(getattr(layer, "keys", None) is not None for layer in self.cache.layers)
        if has_keys and min(lengths) < self.width:
            ends, columns = policy.tensor(lengths)[:, None], policy.tensor(range(self.width))
            inputs = {"attention_mask": (columns >= self.width - ends).long()}
            inputs |= {"position_ids": ends - 1} if policy.takes("position_ids") else {}
        ids = policy.tensor([ids[-1:] for ids in self.sequences])
        logits, self.cache = policy(ids, [0], self.cache, use_cache=True, **inputs)
        return torch.squeeze(logits, 1)


def _keeping_all_keys(config: Any) -> Cache | None:
    """A config may name a window that its model ignores. So windows are left to the masks."""
    cache = DynamicCache(config=config)
    slides = [type(layer) is DynamicSlidingWindowLayer for layer in cache.layers]
    for number, replaced in enumerate(slides):
        if replaced:
            cache.layers[number] = DynamicLayer()
    return cache if any(slides) else None


def _joined(parts: list[Any], width: int | None) -> Any:
    if isinstance(first := parts[0], dict):
        return {key: _joined([part[key] for part in parts], None) for key in first}
    if not isinstance(first, Tensor) or first.ndim < 2:
        return first
    if width is not None:  # a negative amount cuts padding that is no longer needed
        parts = [functional.pad(part, (0, 0, width - part.shape[-2], 0)) for part in parts]
    return torch.cat(parts)
