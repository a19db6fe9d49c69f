"""The plugin kinds. A plugin is a dataclass under one of these; its typed fields are its config."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

from mage_pl.core.chance import Chance
from mage_pl.core.environment import (
    Environment,
    Opponent,
    Player,
    Split,
    Task,
)
from mage_pl.core.loss import Loss
from mage_pl.core.sampler import Sampler
from mage_pl.core.settings import RolloutSettings
from mage_pl.core.teacher import Teacher
from mage_pl.core.trajectory import Episode, Group, Memo, MetaEpisode


class Arena(Protocol):
    """Lets a population or a curriculum measure the agent as it is now.

    Attributes:
        env: The training environment.
        settings: How a meta-episode is played.
        step: The steps trained so far.
    """

    env: Environment
    settings: RolloutSettings
    step: int

    def chance(self, *names: int | str) -> Chance:
        """Draws that depend on the run's seed, the step and these names."""

    def tasks(self, count: int, opponent: Opponent | None = None) -> list[Task]:
        """Training tasks that depend on the run's seed and the step; against `opponent`, if any."""

    def play(self, tasks: Sequence[Task], size: int, episodes: int | None = None) -> list[Group]:
        """Play each task `size` times, sampling as training does. Nothing is trained."""

    def exact_rewards(self, tasks: Sequence[Task]) -> list[list[float]]:
        """For each task, the greedy agent's mean reward by episode, over every chance event."""

    def snapshot(self) -> dict[str, Any]:
        """A copy of the trained weights, for a `Snapshot` to play with and a state to hold."""

    def cached(self, key: str, measure: Callable[[], Any]) -> Any:
        """What `measure` gives, as JSON, kept on disk for this key, model and way of playing."""


class Draw(Protocol):
    """Draws a training task; from another environment or other opponents, if given any."""

    def __call__(
        self, env: Environment | None = None, opponents: Sequence[Opponent] | None = None
    ) -> Task: ...


class Stateful:
    """A plugin that may learn from training. Its state is saved in every checkpoint."""

    def update(self, groups: Sequence[Group]) -> None:
        """See the groups of a finished step."""

    def measure(self, arena: Arena) -> None:
        """Called on every rank before a run's first step, and after each `update`."""

    def metrics(self) -> dict[str, float]:
        """Figures to plot after each step."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """Numbers, strings, lists and dicts only: checkpoints are read without running code."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take back what `state_dict` gave, if that was anything."""
        if state:
            raise NotImplementedError("it has no `load_state_dict`")


class Population(Stateful, ABC):
    """The opponents from which tasks draw."""

    @abstractmethod
    def members(self, split: Split) -> Sequence[Opponent]:
        """The opponents, with their present weights. Only those for "train" may ever change."""

    def check(self, env: Environment) -> None:
        """Raise `ConfigError` if it cannot work with this environment."""


class Curriculum(Stateful, ABC):
    """Decides what is trained on. Validation and test tasks never pass through it.

    Attributes:
        max_redraws: How often a step may replace the groups that `keeps` refuses.
    """

    max_redraws: int = 0

    @abstractmethod
    def choose(self, draw: Draw, step: int) -> Task:
        """One group's task. Each call of `draw` gives a new candidate, which may be altered."""

    def keeps(self, group: Group) -> bool:
        """Whether a group that was played is trained on."""
        return True

    def check(self, env: Environment, population: Population | None) -> None:
        """Raise `ConfigError` if it cannot work with these."""


class Memory(ABC):
    """What earlier episodes leave in the prompt.

    Attributes:
        reflects: Whether the agent writes a reflection between episodes.
        chat: Each observation and reply is a chat message of its own.
    """

    reflects: bool = False
    chat: bool = False

    @abstractmethod
    def recall(self, episodes: Sequence[Episode]) -> list[Memo]:
        """The entries, oldest first: a prompt that is too long loses them in this order."""

    def retrieve(self, episodes: Sequence[Episode], observation: str) -> list[Memo] | None:
        """The entries for one move, in place of `recall`'s, where they depend on what is seen."""
        return None

    def digest(self, episodes: Sequence[Episode]) -> Generator[str, str, None]:
        """Between episodes, after any reflection: yield prompts, and receive the model's replies.

        One instance serves all meta-episodes: keep the results in the last episode's `kept`.
        """
        yield from ()

    def prepare(self) -> None:
        """Import extras, or raise `ConfigError`. It runs before the model loads."""


class Objective(ABC):
    """What a meta-episode is trained to maximize."""

    @abstractmethod
    def scores(self, episodes: Sequence[Episode]) -> list[float]:
        """The score of each episode."""

    @abstractmethod
    def returns(self, meta: MetaEpisode, scores: Sequence[float]) -> list[float]:
        """The return of each turn, before penalties."""


class Normalizer(Stateful, ABC):
    """Compares the members of a group."""

    def key(self, meta: MetaEpisode, group: int) -> Hashable:
        """A step's meta-episodes with equal keys reach `advantages` together, as one group."""
        return group

    @abstractmethod
    def advantages(self, group: Group) -> list[list[float]]:
        """For each member, the advantage of each turn. Scores and returns are filled in."""


class PluginKind(NamedTuple):
    """`group` ends its entry-point group, and `key` is where a config chooses one."""

    group: str
    key: str | None


KINDS: dict[type, PluginKind] = {
    Environment: PluginKind("environments", "data.env"),
    Population: PluginKind("populations", "data.population"),
    Player: PluginKind("players", None),
    Normalizer: PluginKind("normalizers", "model.normalizer"),
    Curriculum: PluginKind("curricula", "data.curriculum"),
    Objective: PluginKind("objectives", "model.objective"),
    Memory: PluginKind("memories", "model.memory"),
    Loss: PluginKind("losses", "model.loss.policy"),
    Sampler: PluginKind("samplers", "model.sampler"),
    Teacher: PluginKind("teachers", "model.warm_start.teacher"),
}


def snake_case(name: str) -> str:
    """The name of a plugin that has only its class's: `MyGame` is `my_game`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
