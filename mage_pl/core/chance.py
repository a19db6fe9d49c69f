"""Randomness that derives from names, so that no draw depends on the order of play."""

from __future__ import annotations

import hashlib
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import TypeVar

from mage_pl.core.errors import ConfigError

T = TypeVar("T")
_Draw = tuple[int, int]  # a stream's seed, and the number of the draw within it


def derive(*parts: int | str) -> int:
    """A 53-bit seed that depends on these parts and nothing else."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 11


def uniform(*parts: int | str) -> float:
    return derive(*parts) / 2**53


_drawn = lru_cache(4096, typed=True)(uniform)  # a group draws the same start many times


class Chance:
    """A stream of random draws. Two streams with one seed give the same draws."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._count = 0

    def choice(self, options: Sequence[T], weights: Sequence[float] | None = None) -> T:
        """One of the options. An exact panel follows every outcome of this draw."""
        self._count += 1
        return options[self._pick([1.0] * len(options) if weights is None else weights)]

    def seed(self) -> int:
        """A seed for another generator. An exact panel cannot follow what that one draws."""
        self._count += 1
        return derive(self._seed, self._count)

    def _pick(self, weights: Sequence[float]) -> int:
        bounds = list(accumulate(weights))
        return bisect_right(bounds, _drawn(self._seed, self._count) * bounds[-1])


class Branch:
    """One way that a meta-episode's draws can fall.

    A draw that the script does not fix takes its first outcome, and leaves the others in `forks`.
    Playing every fork, and every fork of those, visits each possible meta-episode once.
    """

    def __init__(self, script: dict[_Draw, int] | None = None) -> None:
        self._script = script or {}
        self._made: set[_Draw] = set()
        self.probability = 1.0
        self.forks: list[Branch] = []

    def chance(self, seed: int) -> Chance:
        return _Scripted(seed, self)

    def pick(self, draw: _Draw, weights: Sequence[float]) -> int:
        if draw not in self._script:
            first, *others = (i for i, weight in enumerate(weights) if weight > 0)
            self.forks += [Branch({**self._script, draw: i}) for i in others]
            self._script[draw] = first
        if draw not in self._made:  # a repeated start makes the same draw again
            self._made.add(draw)
            self.probability *= weights[self._script[draw]] / sum(weights)
        return self._script[draw]


class _Scripted(Chance):
    def __init__(self, seed: int, branch: Branch) -> None:
        super().__init__(seed)
        self._branch = branch

    def seed(self) -> int:
        raise ConfigError(
            "an exact panel cannot list the outcomes of this environment or opponent, "
            "which uses a random generator of its own; set the panel's `exact` to false"
        )

    def _pick(self, weights: Sequence[float]) -> int:
        return self._branch.pick((self._seed, self._count), weights)
