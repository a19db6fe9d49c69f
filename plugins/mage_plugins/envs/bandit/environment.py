"""The Bernoulli bandits of RL²."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mage_pl import (
    Ceilings,
    Chance,
    Environment,
    Observation,
    Opponent,
    Outcome,
    Play,
    Task,
    require_range,
)
from mage_pl.support import derive, uniform
from mage_plugins.envs.bandit import values


@dataclass(kw_only=True)
class Bandit(Environment):
    """Bernoulli bandits. Each arm pays 1 with a hidden chance that holds for the whole task.

    Args:
        arms: The arms, named from 1.
        pulls: The turns of an episode. It is a success if more than half of them pay.
    """

    arms: int = 5
    pulls: int = 10

    def __post_init__(self) -> None:
        require_range(self, "arms", low=2, high=100)
        require_range(self, "pulls", low=1, high=1000)
        self.max_turns = self.pulls
        self._names = tuple(str(arm + 1) for arm in range(self.arms))
        self.notes = (*self._names, "none")  # the arm that paid most often

    def rules(self, task: Task) -> str:
        return (
            f"There are {self.arms} arms, numbered from 1. Each pays 1 or 0, with a hidden chance "
            f"that never changes. You have {self.pulls} pulls an episode. Earn all you can."
        )

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        draws = luck.seed()
        earned: dict[str, int] = {}
        text, paid = "Pull an arm.", 0
        for pull in range(self.pulls):
            arm = yield Observation(text, self._names, f"pull {pull + 1}", float(paid), forfeit=0.0)
            paid = int(uniform(draws, pull) < uniform(task.seed, "arm", arm))
            earned[arm] = earned.get(arm, 0) + paid
            text = _result(arm, paid)
        total = sum(earned.values())
        note = max(earned, key=earned.__getitem__) if total else "none"
        return Outcome(text, float(paid), 2 * total > self.pulls, note)

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str:
        """Thompson sampling."""
        shown = Counter(each.text for episode in seen for each in episode)
        draw = random.Random(derive(task.seed, "thompson", shown.total())).betavariate
        return max(self._names, key=lambda a: draw(*(1 + shown[_result(a, n)] for n in (1, 0))))

    def ceilings(
        self, opponents: Sequence[Opponent], episodes: int, same_start: bool
    ) -> Ceilings | None:
        earlier = (episodes - 1) * self.pulls
        best = values.best(self.arms, earlier, self.pulls)
        thompson = values.thompson(self.arms, earlier, self.pulls)
        no_memory = values.best(self.arms, 0, self.pulls)
        if best is None or thompson is None or no_memory is None:
            return None
        oracle = self.pulls * self.arms / (self.arms + 1)
        others = {"uniform": self.pulls / 2, "thompson": thompson, "oracle": oracle}
        return Ceilings(no_memory, best, others)


def _result(arm: str, paid: int) -> str:
    return f"Arm {arm} paid {paid}"
