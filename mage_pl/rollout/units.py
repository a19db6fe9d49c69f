"""Which tasks are independent of each other."""

from collections.abc import Hashable
from typing import Protocol, runtime_checkable

from mage_pl.core.environment import Task
from mage_pl.core.errors import ConfigError


@runtime_checkable
class HasUnits(Protocol):
    """An environment in which several tasks are variants of one thing, such as a product."""

    def independent_unit(self, task: Task) -> Hashable:
        """Tasks with equal values count as one in a panel. `None` stands alone."""


def unit(task: Task, alone: int) -> Hashable:
    """Equal for the tasks of one unit. `alone` tells apart those that name none."""
    named = task.env.independent_unit(task) if isinstance(task.env, HasUnits) else None
    if not isinstance(named, Hashable):
        raise ConfigError(
            f"{type(task.env).__name__}.independent_unit must give a text, a number or a tuple, "
            f"and gave {named!r:.80}"
        )
    return alone if named is None else (task.part, named)
