"""Fixed lists of generated levels, in which no split shares a level with another."""

import logging
import random
from collections.abc import Hashable
from functools import lru_cache
from typing import Any, Protocol

from mage_pl import ConfigError, Split
from mage_pl.support import derive

log = logging.getLogger(__name__)
_ATTEMPTS = 5000


class Recipe(Hashable, Protocol):
    def attempt(self, draws: random.Random, split: Split) -> Any:
        """A hashable level that `split_of` gives to this split, or `None`."""

    def advice(self) -> str:
        """What was asked for and what to change, for when no attempt succeeds."""


def split_of(*content: int | str) -> Split:
    """A tenth of all contents are for validation, and a tenth for tests."""
    tenth = derive("split", *content) % 10
    return "validation" if tenth == 0 else "test" if tenth == 1 else "train"


def generated(recipe: Recipe, split: Split, index: int, held_out_levels: int) -> Any:
    if split == "train":
        return _training(recipe, index)
    return held_out(recipe, split, held_out_levels)[index]


@lru_cache(64)
def held_out(recipe: Recipe, split: Split, count: int) -> tuple[Any, ...]:
    """Distinct levels: `count` of them, or as many as can be found."""
    draws, misses = random.Random(derive(split)), 0
    found: dict[Any, None] = {}
    while len(found) < count and misses < _ATTEMPTS:
        level = recipe.attempt(draws, split)
        if level is None or level in found:
            misses += 1
        else:
            found[level], misses = None, 0
    if not found:
        raise _impossible(recipe, split)
    if len(found) < count:
        log.warning("Only %d distinct %s levels were found, of %d.", len(found), split, count)
    return tuple(found)


@lru_cache(2**14)
def _training(recipe: Recipe, index: int) -> Any:
    """Each is made when it is first drawn, and so two may be alike."""
    draws = random.Random(derive("train", index))
    for _ in range(_ATTEMPTS):
        if (level := recipe.attempt(draws, "train")) is not None:
            return level
    if index == 0:
        raise _impossible(recipe, "train")
    return _training(recipe, index // 2)  # where levels are rare, a run that began must not fail


def _impossible(recipe: Recipe, split: Split) -> ConfigError:
    return ConfigError(f"{_ATTEMPTS} attempts gave no {split} level {recipe.advice()}")
