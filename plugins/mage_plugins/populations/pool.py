"""A fixed, weighted pool."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mage_pl import ConfigError, Opponent, Population, Split


@dataclass(kw_only=True)
class Pool(Population):
    """A fixed list of opponents, each drawn in proportion to its weight."""

    opponents: list[Opponent]

    def __post_init__(self) -> None:
        if not any(opponent.weight > 0 for opponent in self.opponents):
            raise ConfigError("opponents needs at least one with a weight above 0")
        name, count = Counter(opponent.name for opponent in self.opponents).most_common(1)[0]
        if count > 1:
            raise ConfigError(f"{count} opponents have the name '{name}'")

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
