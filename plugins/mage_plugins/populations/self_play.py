"""The agent against itself, as in SPIRAL (arXiv 2506.24119)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mage_pl import (
    Arena,
    ConfigError,
    Environment,
    Group,
    Mirror,
    Opponent,
    Population,
    Split,
    require_range,
)
from mage_plugins.populations.pool import sharing

_SELF = Opponent("self", Mirror())


@dataclass(kw_only=True)
class SelfPlay(Population):
    """One live policy plays both seats, and learns from both.

    Args:
        others: A pool or a league. It takes the rest of the draws, and all of the panels'.
        share: Of the draws in training, those that go to the agent itself.
    """

    others: Population
    share: float = 1.0

    def __post_init__(self) -> None:
        require_range(self, "share", high=1)
        self._others = replace(self.others)  # type: ignore[type-var]  # no copy shares its state
        if any(opponent.name == _SELF.name for opponent in self._others.members("train")):
            raise ConfigError("others has an opponent named `self`, which self-play keeps")

    def check(self, env: Environment) -> None:
        env.check([_SELF, *self._others.members("test")])
        self._others.check(env)

    def members(self, split: Split) -> Sequence[Opponent]:
        others = self._others.members(split)
        if split != "train":
            return others
        mixed = [replace(_SELF, weight=self.share), *sharing(others, 1 - self.share)]
        return [opponent for opponent in mixed if opponent.weight > 0]

    def update(self, groups: Sequence[Group]) -> None:
        theirs = (
            replace(group, members=[m for m in group.members if m.task.opponent_name != _SELF.name])
            for group in groups
        )
        self._others.update([group for group in theirs if group.members])

    def measure(self, arena: Arena) -> None:
        self._others.measure(arena)

    def metrics(self) -> dict[str, float]:
        return {f"others/{name}": value for name, value in self._others.metrics().items()}

    def state_dict(self) -> dict[str, Any]:
        return self._others.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._others.load_state_dict(state)
