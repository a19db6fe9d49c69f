"""The plugin kind for whoever moves in the meta-episodes that a warm start imitates."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from mage_pl.core.environment import Environment, Play, Seen, Task

Adviser = Callable[[Task, Seen], str | None]


class Teacher(ABC):
    """Its moves are taught. Reflections are taught to state what was seen, whoever moves."""

    def check(self, env: Environment) -> None:
        """Raise `ConfigError` if it cannot teach this. It runs before the model loads."""

    def pose(self, task: Task) -> Task:
        """The task to play in place of a training task that was drawn."""
        return task

    @abstractmethod
    def adviser(self, task: Task, practise: Callable[[], Play]) -> Adviser:
        """Who moves in one meta-episode, as `Environment.expert` does.

        Where it gives `None`, a move is drawn at random and is not taught. Each call of `practise`
        starts a further episode of the task, which the agent never sees.
        """
