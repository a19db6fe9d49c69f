"""Draws tasks: for a training step, and for the fixed panels."""

from collections.abc import Sequence
from dataclasses import dataclass

from mage_pl.chance import Chance, derive
from mage_pl.interfaces import Environment, Opponent
from mage_pl.settings import PanelSettings
from mage_pl.types import Split, Task


@dataclass(frozen=True)
class Panel:
    """Tasks to evaluate on. An exact panel has one for each opponent and seat, with its weight."""

    settings: PanelSettings
    opponents: Sequence[Opponent]
    tasks: list[Task]
    weights: list[float]


def draw(env: Environment, opponents: Sequence[Opponent], split: Split, chance: Chance) -> Task:
    opponent = chance.choice(opponents, [o.weight for o in opponents]) if opponents else None
    return Task(env, chance.seed(), split, opponent, chance.choice(env.seats))


def panel(
    env: Environment, opponents: Sequence[Opponent], split: Split, settings: PanelSettings
) -> Panel:
    if settings.exact:
        drawn: Sequence[Opponent | None] = [o for o in opponents if o.weight > 0] or [None]
        tasks = [Task(env, 0, split, opponent, seat) for opponent in drawn for seat in env.seats]
        weights = [task.opponent.weight if task.opponent else 1.0 for task in tasks]
        return Panel(settings, opponents, tasks, weights)
    chance = Chance(derive(settings.seed, split))
    tasks = [draw(env, opponents, split, chance) for _ in range(settings.tasks)]
    return Panel(settings, opponents, tasks, [1.0] * len(tasks))
