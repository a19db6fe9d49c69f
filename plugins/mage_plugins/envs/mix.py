"""Several environments in one run."""

from collections.abc import Sequence
from dataclasses import dataclass

from mage_pl import Chance, ConfigError, Environment, Opponent, Part, Play, Task
from mage_pl.support import require_drawable


@dataclass(kw_only=True)
class Mix(Environment):
    """A weighted mix of environments, each with its own opponents. Some may be held out."""

    parts: list[Part]

    def __post_init__(self) -> None:
        if all(part.held_out for part in self.parts):
            raise ConfigError("parts needs at least one that is not held out")
        require_drawable(self.parts, "parts")
        if any(part.env.mixed() or not part.name for part in self.parts):
            raise ConfigError("each part needs a name, and cannot be a mix itself")

    def mixed(self) -> Sequence[Part]:
        return self.parts

    def check(self, opponents: Sequence[Opponent]) -> None:
        if opponents:
            raise ConfigError("in a mix each part lists its `opponents`: set data.population null")
        for part in self.parts:
            try:
                part.env.check(part.opponents)
            except ConfigError as error:
                advice = str(error).replace("data.population", "its `opponents`")
                raise ConfigError(f"the part '{part.name}': {advice}") from error

    def close(self) -> None:
        for part in self.parts:
            part.env.close()

    def rules(self, task: Task) -> str:
        return task.env.rules(task)

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        """A task that is drawn from a mix holds the environment of its part."""
        return task.env.play(task, start, luck)
