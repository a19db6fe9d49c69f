"""Several environments in one run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mage_pl import Chance, ConfigError, Environment, Opponent, Part, Play, Task


@dataclass(kw_only=True)
class Mix(Environment):
    """A weighted mix of environments, each with its own opponents. Some may be held out."""

    parts: list[Part]

    def __post_init__(self) -> None:
        if all(part.held_out for part in self.parts):
            raise ConfigError("parts needs at least one that is not held out")
        name, count = Counter(part.name for part in self.parts).most_common(1)[0]
        if count > 1:
            raise ConfigError(f"{count} parts have the name '{name}'")
        for part in self.parts:
            if part.env.mixed() or not part.name:
                raise ConfigError("each part needs a name, and cannot be a mix itself")
            names = [opponent.name for opponent in part.opponents]
            if len(set(names)) < len(names):
                raise ConfigError(f"the part '{part.name}' has two opponents with one name")
            if names and not any(opponent.weight for opponent in part.opponents):
                raise ConfigError(f"the part '{part.name}' needs an opponent with a weight above 0")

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
