"""A pool whose weights follow what the agent has left to learn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from mage_pl import Arena, Group, Opponent, Split, require_positive, require_range
from mage_plugins.populations.pool import Pool, sharing
from mage_plugins.populations.results import blend, by_opponent, last_reward, track


@dataclass(kw_only=True)
class Prioritized(Pool):
    """Draws more often the opponents against which the agent has most left to gain.

    The gap is the best last-episode reward less the agent's. The best is the exact ceiling where
    the environment has one, and else what the best member of a group earns.
    """

    share: float = 0.75  # of the draws follow the gaps; the rest keep the configured weights
    rate: float = 0.1  # of the running means

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range(self, "share", "rate", high=1)
        require_positive(self, "rate")
        self._earned: dict[str, float] = {}
        self._best: dict[str, float] = {}
        self._ceilings: dict[str, float] = {}
        self._solved: dict[str, float] | None = None

    def members(self, split: Split) -> Sequence[Opponent]:
        gaps = self._gaps()
        largest = max(gaps.values(), default=0)
        if split != "train" or not largest:
            return self.opponents
        by_gap = [replace(o, weight=o.weight * gaps.get(o.name, largest)) for o in self.opponents]
        pairs = zip(
            sharing(by_gap, self.share), sharing(self.opponents, 1 - self.share), strict=True
        )
        return [replace(a, weight=a.weight + b.weight) for a, b in pairs]

    def measure(self, arena: Arena) -> None:
        if self._solved is None:  # a loaded state's ceilings may be those of other settings
            episodes, same = arena.settings.episodes, arena.settings.start == "same"
            self._solved = {
                opponent.name: found.best
                for opponent in self.opponents
                if (found := arena.env.ceilings([replace(opponent, weight=1)], episodes, same))
            }
        self._ceilings = self._solved

    def update(self, groups: Sequence[Group]) -> None:
        track(self._earned, groups, last_reward, self.rate)
        peaks: dict[str, list[float]] = {}
        for group in groups:
            for name, metas in by_opponent([group]).items():
                peaks.setdefault(name, []).append(max(map(last_reward, metas)))
        for name, values in peaks.items():
            blend(self._best, name, fmean(values), self.rate)

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {f"gap/{name}": gap for name, gap in self._gaps().items()}

    def state_dict(self) -> dict[str, Any]:
        return {"earned": self._earned, "best": self._best, "ceilings": self._ceilings}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._earned, self._best = dict(state["earned"]), dict(state["best"])
        self._ceilings = dict(state["ceilings"])

    def _gaps(self) -> dict[str, float]:
        best, drawn = self._best | self._ceilings, {o.name for o in self.opponents if o.weight}
        return {n: max(best[n] - earned, 0) for n, earned in self._earned.items() if n in drawn}
