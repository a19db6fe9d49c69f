"""A fixed, weighted pool."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mage_pl import Opponent, Population, Split
from mage_pl.support import require_drawable


@dataclass(kw_only=True)
class Pool(Population):
    """A fixed list of opponents, each drawn in proportion to its weight."""

    opponents: list[Opponent]

    def __post_init__(self) -> None:
        require_drawable(self.opponents, "opponents")

    def members(self, split: Split) -> Sequence[Opponent]:
        return self.opponents

    def metrics(self) -> dict[str, float]:
        members = self.members("train")
        total = sum(member.weight for member in members)
        return {f"share/{member.name}": member.weight / total for member in members}


def sharing(opponents: Sequence[Opponent], share: float) -> list[Opponent]:
    """The opponents, with weights that keep their proportions and sum to `share`."""
    total = sum(opponent.weight for opponent in opponents)
    return [replace(o, weight=share * o.weight / total) for o in opponents]
