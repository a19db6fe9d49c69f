"""The plugin kinds. A plugin is a dataclass under one of these; its typed fields are its config."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Protocol

from mage_pl.chance import Chance
from mage_pl.errors import ConfigError, require_positive, require_range
from mage_pl.settings import PolicySettings, RolloutSettings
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
        """Take back what `state_dict` gave."""


class Environment(ABC):
    """A task or a game. One instance serves many episodes at once: keep their state in `play`.

    Attributes:
        max_turns: Replies in an episode, invalid ones included.
        seats: The seats from which a task draws the agent's.
        reward_scale: Training multiplies rewards by this. Reports do not.
        notes: What a constrained reflection may say.
        timeout: Seconds that a step may take. With it, steps run in threads.
        takes_any_reply: `play` also receives actions that are not listed, and "" for a reply
            that cannot be read. Else these use a turn and never reach it.
        gives_hints: It shows the share `task.hint` of a solution.
    """

    max_turns: int = 10
    seats: tuple[int, ...] = (0,)
    reward_scale: float = 1.0
    notes: tuple[str, ...] = ()
    timeout: float | None = None
    takes_any_reply: bool = False
    gives_hints: bool = False

    @abstractmethod
    def rules(self, task: Task) -> str:
        """The text that opens every prompt."""

    @abstractmethod
    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        """One episode: yield an observation, receive an action, and at last return the outcome.

        Draw the initial state from `start`, which a group shares and a same start repeats. Draw
        all else from `luck`. With a `size`, the task is number `task.index` of `task.split`.
        """

    def size(self, split: Split) -> int | None:
        """The number of tasks in a split, where they are a fixed list that no other shares."""
        return None

    def prepare(self) -> None:
        """Read data and import extras, or raise `ConfigError`. It runs before the model loads."""

    def close(self) -> None:
        """End any processes. The environment may be used again afterwards."""

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str | None:
        """A good action, for `mage check`; `seen` is what each episode has shown so far."""
        return None

    def secrets(self, task: Task, start: Chance) -> Sequence[str]:
        """For `mage check`: texts that the rules and the first observation must not contain."""
        return ()

    def mixed(self) -> Sequence[Part]:
        """The environments that tasks are drawn from in place of this one, if it is a mix."""
        return ()

    def check(self, opponents: Sequence[Opponent]) -> None:
        """Raise `ConfigError` if these opponents do not suit it."""

    def ceilings(
        self, opponents: Sequence[Opponent], episodes: int, same_start: bool
    ) -> Ceilings | None:
        """The exact best rewards in the last episode, where they can be computed."""
        return None

    def pure_opponents(self, seat: int) -> Sequence[Player]:
        """Every pure strategy against the agent in `seat`, where they are few enough to list."""
        return ()

    def value(self, seat: int) -> float | None:
        """The reward of `seat` at equilibrium. With `pure_opponents`, it gives exploitability."""
        return None

    def person(
        self, task: Task, ask: Callable[[Observation], str], show: Callable[[str], None]
    ) -> Player:
        """For `mage play`: an opponent that asks a person for its moves, and shows them the end."""
        raise ConfigError(f"{type(self).__name__} has no seat for a person")


class Player(ABC):
    """How an opponent moves.

    Attributes:
        reads: It is a language model. In place of calling `act`, the environment yields an
            observation that is `for_opponent`.
    """

    reads: bool = False

    @abstractmethod
    def act(self, state: Any, luck: Chance) -> Any:
        """A move. The built-in games pass an OpenSpiel state and expect an OpenSpiel action."""

    def finish(self, state: Any) -> None:
        """See the state in which an episode ended."""

    def lineup(self) -> Iterator[Player]:
        """Who plays each episode of one meta-episode. To remember, repeat a fresh copy."""
        return repeat(self)

    def mutated(self, chance: Chance) -> Player | None:
        """A player that is a little different, if this kind has any."""
        return None

    def prepare(self) -> None:
        """Read files, or raise `ConfigError`. It runs before the model loads."""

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


@dataclass(frozen=True)
class Part:
    """An environment in a mix, with its opponents. One that is held out is only tested on."""

    name: str
    env: Environment
    weight: float = 1.0
    opponents: list[Opponent] = field(default_factory=list)
    held_out: bool = False

    def __post_init__(self) -> None:
        require_positive(self, "weight")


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
