"""A pool that the agent's former selves join."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from mage_pl import (
    Arena,
    ConfigError,
    Environment,
    Group,
    Opponent,
    Snapshot,
    Split,
    require_positive,
    require_range,
)
from mage_plugins.populations.pool import Pool, sharing
from mage_plugins.populations.results import by_age, by_opponent, mean_reward, payoffs, track

_AGENT = "agent"
_ELO_STEP, _ELO_SCALE = 32, 400
_RATE = 0.1


@dataclass(kw_only=True)
class League(Pool):
    """Adds frozen snapshots of the agent, with ratings and a pay-off table.

    A snapshot is drawn in proportion to its chance to beat the agent, by their Elo ratings.
    """

    every: int = 10  # steps between snapshots
    size: int = 4  # snapshots that are kept; the lowest rated leaves
    share: float = 0.5  # of the draws go to snapshots
    games: int = 32  # meta-episodes behind each of a snapshot's pay-offs

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "every", "size", "games", "share")
        require_range(self, "share", high=1)
        if any(o.name == _AGENT or o.name.startswith("snapshot_") for o in self.opponents):
            raise ConfigError("a league keeps the names `agent` and `snapshot_N` for itself")
        self._snapshots: dict[str, Snapshot] = {}
        self._ratings: dict[str, float] = {}
        self._payoffs: dict[str, dict[str, float]] = {_AGENT: {}}

    def check(self, env: Environment) -> None:
        env.check([Opponent("snapshot", Snapshot({}))])
        if len(env.seats) < 2:
            raise ConfigError("a snapshot takes the other seat, so a league must train on both")

    def members(self, split: Split) -> Sequence[Opponent]:
        if split != "train" or not self._snapshots:
            return self.opponents
        frozen = [Opponent(n, p, 1 - self._chance_against(n)) for n, p in self._snapshots.items()]
        return sharing(self.opponents, 1 - self.share) + sharing(frozen, self.share)

    def update(self, groups: Sequence[Group]) -> None:
        track(self._payoffs[_AGENT], groups, mean_reward, _RATE)
        for name, metas in by_opponent(groups).items():
            results = (0.5 + 0.5 * ((r > 0) - (r < 0)) for r in map(mean_reward, metas))
            change = _ELO_STEP * (fmean(results) - self._chance_against(name))
            for who, sign in ((_AGENT, 1), (name, -1)):
                self._ratings[who] = self._ratings.get(who, 0.0) + sign * change

    def measure(self, arena: Arena) -> None:
        if not arena.step or arena.step % self.every:
            return
        while len(self._snapshots) >= self.size:
            self._remove(min(self._snapshots, key=self._ratings.__getitem__))
        name = f"snapshot_{arena.step}"
        self._payoffs[name] = payoffs(arena, self.members("train"), self.games)
        self._ratings[name] = self._ratings.get(_AGENT, 0.0)
        self._snapshots[name] = Snapshot(arena.snapshot())

    def metrics(self) -> dict[str, float]:
        ratings = {f"rating/{name}": rating for name, rating in self._ratings.items()}
        rows = self._payoffs.items()
        table = {f"payoff/{a}/{b}": value for a, row in rows for b, value in row.items()}
        return by_age(super().metrics() | ratings | table, list(self._snapshots))

    def state_dict(self) -> dict[str, Any]:
        snapshots = {name: snapshot.weights for name, snapshot in self._snapshots.items()}
        return {"snapshots": snapshots, "ratings": self._ratings, "payoffs": self._payoffs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._snapshots = {name: Snapshot(weights) for name, weights in state["snapshots"].items()}
        self._ratings, self._payoffs = dict(state["ratings"]), deepcopy(state["payoffs"])

    def _chance_against(self, name: str) -> float:
        lead = self._ratings.get(_AGENT, 0.0) - self._ratings.get(name, 0.0)
        return float(1 / (1 + 10 ** (-lead / _ELO_SCALE)))

    def _remove(self, name: str) -> None:
        del self._snapshots[name], self._ratings[name], self._payoffs[name]
        for row in self._payoffs.values():
            row.pop(name, None)
