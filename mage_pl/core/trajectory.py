"""What was played: the plain values that pass from the rollout to credit and to the update."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from mage_pl.core.environment import Task
from mage_pl.core.messages import Message, Tokens
from mage_pl.core.tools import Calls

Kind = Literal["act", "reflect"]


@dataclass(frozen=True)
class Step:
    """One move of an episode: the observation's text, and the action, `None` if it was invalid."""

    observation: str
    action: str | None


@dataclass
class Episode:
    """A finished episode, as the agent saw it. `reward` is on the scale that is trained on.

    Attributes:
        dialogue: For a memory that is a `chat`: each question and its reply, and then the end.
        kept: Free for a memory's own use. It must be picklable.
        truthful: Whether the reflection held the true note; `None` if the environment has none.
    """

    transcript: str
    reward: float
    success: bool
    reflection: str = ""
    steps: list[Step] = field(default_factory=list)
    dialogue: tuple[Message, ...] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)
    kept: Any = None
    truthful: bool | None = None


@dataclass(frozen=True)
class Memo:
    """One entry of memory in a prompt.

    `dialogue` holds chat messages that go before the text: a question, its reply, and so on.
    `episode` is the index of the episode that it tells of, whose outcome a template may show.
    """

    title: str
    text: str
    dialogue: tuple[Message, ...] = ()
    episode: int | None = None


@dataclass(frozen=True)
class Reply:
    """A reply, with the very tokens that were sampled. Training uses these, never the text.

    `calls` is set where they are in the model's own format, and so were read from the tokens.
    `version` is the steps behind the weights that began it, where sampling runs beside training.
    `informed` holds its log-probabilities with a hint or memory that `prompt_ids` lack.
    """

    text: str = ""
    prompt: str = ""
    prompt_ids: Tokens = ()
    ids: Tokens = ()
    logprobs: tuple[float, ...] = ()
    choices: tuple[Tokens, ...] = ()
    cut: bool = False
    memos_dropped: int = 0
    calls: Calls | None = None
    version: int | None = None
    informed: tuple[float, ...] = ()


@dataclass
class Turn:
    """An action, or the reflection that precedes `episode`.

    Credit fills `score`, `return_` and `advantage`. `counterpart` is the second prompt that the
    loss asked for, where it differs from the first.
    """

    episode: int
    kind: Kind
    anchor: str
    reply: Reply = field(default_factory=Reply)
    reward: float = 0.0
    penalty: float = 0.0
    invalid: bool = False
    action: str | None = None
    score: float = 0.0
    return_: float = 0.0
    advantage: float = 0.0
    counterpart: Any = None


@dataclass
class MetaEpisode:
    """Several episodes on one task. `score` is the sum of their scores, less all penalties.

    In self-play, `mirrored` is the same games from the other seat.
    """

    task: Task
    episodes: list[Episode] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    score: float = 0.0
    mirrored: "MetaEpisode | None" = None


@dataclass
class Group:
    """The meta-episodes that share a task. Those that crashed or hung are in `failures` only."""

    task: Task
    members: list[MetaEpisode] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def has_signal(self) -> bool:
        return len({tuple(e.reward for e in member.episodes) for member in self.members}) > 1
