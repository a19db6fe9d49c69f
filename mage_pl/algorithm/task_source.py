"""Draws a step's tasks, through the curriculum and the population."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mage_pl.config.sections import DataConfig
from mage_pl.core.chance import Chance, derive
from mage_pl.core.environment import Environment, Opponent, Task
from mage_pl.rollout import tasks


@dataclass
class TaskSource:
    """Every task follows from the seed and the step.

    Attributes:
        used: Each environment that a task was given, by its id, for the owner to close.
    """

    data: DataConfig
    seed: int
    used: dict[int, Environment] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._pools: dict[int, Sequence[Opponent]] = {}  # what each task drew from, by its seed

    def sample(
        self, count: int, *stream: int | str, against: Sequence[Opponent] = ()
    ) -> list[Task]:
        """Tasks that depend on the seed and `stream` alone, with no curriculum."""
        chance, pool = Chance(derive(self.seed, *stream)), against or self.data.opponents("train")
        return [tasks.draw(self.data.env, pool, "train", chance) for _ in range(count)]

    def batch(self, step: int, redraw: int = 0, count: int | None = None) -> list[Task]:
        """A task for each group, as the curriculum chooses."""
        self._pools, first, usual = {}, redraw * self.data.groups, self.data.opponents("train")
        numbers = range(first, first + (count or self.data.groups))
        return [
            self._choose(Chance(derive(self.seed, "step", step, n)), step, usual) for n in numbers
        ]

    def vary(self, task: Task, member: int) -> Task:
        """What one member plays of a task in the latest batch."""
        if not (self.data.mix_opponents and (pool := self._pools[task.seed])):
            return task
        chance = Chance(derive(task.seed, "opponent", member))
        return replace(task, opponent=chance.choice(pool, [opponent.weight for opponent in pool]))

    def _choose(self, chance: Chance, step: int, usual: Sequence[Opponent]) -> Task:
        def draw(
            env: Environment | None = None, opponents: Sequence[Opponent] | None = None
        ) -> Task:
            pool = usual if opponents is None else opponents
            task = tasks.draw(env or self.data.env, pool, "train", chance)
            self._pools[task.seed] = pool
            return task

        chosen = self.data.curriculum.choose(draw, step)
        self._pools.setdefault(chosen.seed, usual)
        self.used[id(chosen.env)] = chosen.env
        return chosen
