"""What is played: an environment, its tasks, what it shows, and the opponents in it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Literal

from mage_pl.core.chance import Chance
from mage_pl.core.errors import ConfigError, require_positive, require_range

Split = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class Task:
    """What a group shares. The agent sees none of it, only what the environment writes.

    Attributes:
        index: Which of the split's tasks this is, where the environment has a `size`.
        hint: The share of a solution to show. Only a curriculum sets it.
        part: The name of its environment in a mix.
        pack: In a pack, the seed that its tasks share.
    """

    env: Environment
    seed: int
    split: Split = "train"
    opponent: Opponent | None = None
    seat: int = 0
    index: int = 0
    hint: float = 0.0
    part: str = ""
    pack: int | None = None

    @property
    def shared_seed(self) -> int:
        """Draw from this what must hold for a whole meta-episode, in a pack too."""
        return self.seed if self.pack is None else self.pack

    @property
    def opponent_name(self) -> str:
        return self.opponent.name if self.opponent else "none"


@dataclass(frozen=True)
class Observation:
    """What the agent sees before it acts.

    Attributes:
        text: What is new. The prompt holds this episode's earlier observations too.
        actions: The legal actions. With none, any text goes to the environment.
        anchor: Names the observed state, for GiGPO. The default is `text`.
        reward: Earned by the previous action.
        invalid: The previous action made no sense, and is to be penalized.
        forfeit: The reward for running out of turns here: no more than a loss pays. With none,
            it is estimated from some extra games at random.
        for_opponent: This is shown to an opponent that `reads`, and not to the agent. The answer
            is its legal action, or "" if it gave none.
        results: What each of the previous action's tool calls gave. The model then reads these,
            after its calls, and memory keeps `text`.
        hint: The piece of `text` that is a hint. Some losses need the prompt without it.
    """

    text: str
    actions: tuple[str, ...] = ()
    anchor: str | None = None
    reward: float = 0.0
    invalid: bool = False
    forfeit: float | None = None
    for_opponent: bool = False
    results: tuple[str, ...] = ()
    hint: str = ""


@dataclass(frozen=True)
class Outcome:
    """How an episode ended.

    Attributes:
        text: What the agent sees of the end. A warm start teaches free reflections to repeat it.
        reward: Earned by the last action.
        success: Whether the episode counts as won.
        note: The one of `Environment.notes` that restates `text`. A warm start teaches
            constrained reflections to choose it.
        invalid: The last action made no sense, and is to be penalized.
        metrics: Figures about the episode, which `mage test` averages. The agent never sees them.
        opponent: The end as an opponent that `reads` sees it.
        ran_out: The game's own limit on turns ended it. `reward` includes any forfeit; if the
            last observation named none, and it is no success, one is estimated.
    """

    text: str
    reward: float
    success: bool
    note: str | None = None
    invalid: bool = False
    metrics: Mapping[str, float] = field(default_factory=dict)
    opponent: Outcome | None = None
    ran_out: bool = False


@dataclass(frozen=True)
class Ceilings:
    """The best possible last-episode rewards, in the environment's own units."""

    no_memory: float
    best: float
    others: Mapping[str, float] = field(default_factory=dict)


Play = Generator[Observation, str, Outcome]
Seen = Sequence[Sequence[Observation | Outcome]]  # what each episode so far has shown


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
        forfeit_unknown: It cannot know what a loss pays, as an adapter cannot, and so `mage check`
            accepts an estimated forfeit.
    """

    max_turns: int = 10
    seats: tuple[int, ...] = (0,)
    reward_scale: float = 1.0
    notes: tuple[str, ...] = ()
    timeout: float | None = None
    takes_any_reply: bool = False
    gives_hints: bool = False
    forfeit_unknown: bool = False

    @abstractmethod
    def rules(self, task: Task) -> str:
        """The text that opens every prompt."""

    @abstractmethod
    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        """One episode: yield an observation, receive an action, and at last return the outcome.

        Draw the initial state from `start`, which a group shares and a same start repeats. Draw
        all else from `luck`. With a `size`, the task is number `task.index` of `task.split`.
        In a game for two, `task.opponent.player.act(state, luck)` gives the other's move.
        """

    def size(self, split: Split) -> int | None:
        """The number of tasks in a split, where they are a fixed list that no other shares."""
        return None

    def pack_mates(self, task: Task) -> Sequence[int]:
        """With a `size`: the indices of the tasks that may share a pack with it, itself too."""
        return range(self.size(task.split) or 1)

    def prepare(self) -> None:
        """Read data and import extras, or raise `ConfigError`. It runs before the model loads."""

    def close(self) -> None:
        """End any processes. The environment may be used again afterwards."""

    def expert(self, task: Task, seen: Seen) -> str | None:
        """A good action, for `mage check` and warm starts."""
        return None

    def true_note(self, seen: Seen) -> str | None:
        """What a free reflection should say after the latest episode, from `seen` alone.

        A warm start teaches it in place of the outcome's text, and `mage test` judges notes by it.
        """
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
        """Called once at the end of each episode, also if the agent ran out of turns.

        Unless the environment calls it, `state` is what `act` was last given, or `None`.
        """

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
        if self.opponents:
            require_drawable(self.opponents, "opponents")


def require_drawable(members: Sequence[Opponent | Part], field: str) -> None:
    """Refuse a list that has no weight to draw by, or two members of one name."""
    if not any(member.weight > 0 for member in members):
        raise ConfigError(f"{field} needs at least one with a weight above 0")
    ((name, count),) = Counter(member.name for member in members).most_common(1)
    if count > 1:
        raise ConfigError(f"{count} {field} have the name '{name}'")
