"""The plugin kinds. A plugin is a dataclass under one of these; its typed fields are its config."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

from mage_pl.chance import Chance
from mage_pl.errors import ConfigError, require_range
from mage_pl.settings import PolicySettings
from mage_pl.types import (
    Ceilings,
    Completion,
    Episode,
    Group,
    Memo,
    MetaEpisode,
    Observation,
    Outcome,
    Request,
    Split,
    Task,
)

Play = Generator[Observation, str, Outcome]


class Stateful:
    """A plugin that may learn from training. Its state is saved in every checkpoint."""

    def update(self, groups: Sequence[Group]) -> None:
        """See the groups of a finished step."""

    def state_dict(self) -> dict[str, Any]:
        """Numbers, strings, lists and dicts only: checkpoints are read without running code."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take back what `state_dict` gave."""


class Environment(ABC):
    """A task or a game. One instance serves many episodes at once: keep their state in `play`.

    Attributes:
        max_turns: Replies in an episode, invalid ones included.
        seats: The seats from which a task draws the agent's.
        reward_scale: Training multiplies rewards by this. Reports do not.
        notes: What a constrained reflection may say.
        timeout: Seconds that a step may take. With it, steps run in threads.
    """

    max_turns: int = 10
    seats: tuple[int, ...] = (0,)
    reward_scale: float = 1.0
    notes: tuple[str, ...] = ()
    timeout: float | None = None

    @abstractmethod
    def rules(self, task: Task) -> str:
        """The text that opens every prompt."""

    @abstractmethod
    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        """One episode: yield an observation, receive an action, and at last return the outcome.

        Draw the initial state from `start`, which a group shares and a same start repeats. Draw
        all else from `luck`. Where tasks are data, take them from the part for `task.split`.
        """

    def check(self, opponents: Sequence[Opponent]) -> None:
        """Raise `ConfigError` if a run cannot work. This is called before the model loads."""

    def ceilings(
        self, opponents: Sequence[Opponent], episodes: int, same_start: bool
    ) -> Ceilings | None:
        """The exact best rewards in the last episode, where they can be computed."""
        return None

    def person(
        self, task: Task, ask: Callable[[Observation], str], show: Callable[[str], None]
    ) -> Player:
        """For `mage play`: an opponent that asks a person for its moves, and shows them the end."""
        raise ConfigError(f"{type(self).__name__} has no seat for a person")


class Player(ABC):
    """How an opponent moves."""

    @abstractmethod
    def act(self, state: Any, luck: Chance) -> Any:
        """A move. The built-in games pass an OpenSpiel state and expect an OpenSpiel action."""

    def finish(self, state: Any) -> None:
        """See the state in which an episode ended."""

    def plays(self, game: str) -> bool:
        """Whether this player knows the game with that OpenSpiel name."""
        return True


@dataclass(frozen=True)
class Opponent:
    """A player with the name that metrics give it, and its share of the draws."""

    name: str
    player: Player
    weight: float = 1.0

    def __post_init__(self) -> None:
        require_range(self, "weight")


class Population(Stateful, ABC):
    """The opponents from which tasks draw."""

    @abstractmethod
    def members(self, split: Split) -> Sequence[Opponent]:
        """The opponents, with their present weights. Only those for "train" may ever change."""


class Curriculum(Stateful, ABC):
    """Decides what is trained on. Validation and test tasks never pass through it."""

    @abstractmethod
    def choose(self, draw: Callable[[], Task], step: int) -> Task:
        """One group's task. Each call of `draw` gives a new candidate, which may be altered."""


class Memory(ABC):
    """What earlier episodes leave in the prompt.

    Attributes:
        reflects: Whether the agent writes a reflection between episodes.
    """

    reflects: bool = False

    @abstractmethod
    def recall(self, episodes: Sequence[Episode]) -> list[Memo]:
        """The entries, oldest first: a prompt that is too long loses them in this order."""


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

    @abstractmethod
    def advantages(self, group: Group) -> list[list[float]]:
        """For each member, the advantage of each turn. Scores and returns are filled in."""


class Sampler(ABC):
    """Token ids in; token ids, log-probabilities and a finish reason out.

    Attributes:
        exact: Its log-probabilities are the trainer's own, so no pass need recompute them.
        text_only: It plays a model of its own, in text. It can be tested, and not trained.
    """

    exact: bool = False
    text_only: bool = False

    def check(self, policy: PolicySettings) -> None:
        """Raise `ConfigError` if a run cannot work. This is called before the model loads."""

    @abstractmethod
    def load(self, policy: Any) -> None:
        """Take the newest weights, before every batch of rollouts.

        `policy.model` is the transformers or PEFT model, `policy.tokenizer` its tokenizer, and
        `policy.save_adapter(folder)` writes its adapter. It is `None` if `text_only`.
        """

    @abstractmethod
    def submit(self, request: Request) -> None:
        """Queue a request, and return at once."""

    @abstractmethod
    def poll(self) -> list[Completion]:
        """Work for a short while, and return what has finished."""

    def unload(self) -> None:
        """Free what only sampling needs. This is called after every batch, a failed one too."""
