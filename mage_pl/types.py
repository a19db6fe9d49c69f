"""The vocabulary: the plain values that pass from tasks to rollouts to the update."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from mage_pl.interfaces import Environment, Opponent

Split = Literal["train", "validation", "test"]
Kind = Literal["act", "reflect"]
Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Task:
    """What a group shares. The agent sees none of it, only what the environment writes.

    Attributes:
        index: Which of the split's tasks this is, where the environment has a `size`.
        hint: The share of a solution to show. Only a curriculum sets it.
        part: The name of its environment in a mix.
    """

    env: Environment
    seed: int
    split: Split = "train"
    opponent: Opponent | None = None
    seat: int = 0
    index: int = 0
    hint: float = 0.0
    part: str = ""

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
        forfeit: The reward for running out of turns here.
        for_opponent: This is shown to an opponent that `reads`, and not to the agent. The answer
            is its legal action, or "" if it gave none.
    """

    text: str
    actions: tuple[str, ...] = ()
    anchor: str | None = None
    reward: float = 0.0
    invalid: bool = False
    forfeit: float = 0.0
    for_opponent: bool = False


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
    """

    text: str
    reward: float
    success: bool
    note: str | None = None
    invalid: bool = False
    metrics: Mapping[str, float] = field(default_factory=dict)
    opponent: Outcome | None = None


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
    """

    transcript: str
    reward: float
    success: bool
    reflection: str = ""
    steps: list[Step] = field(default_factory=list)
    dialogue: tuple[str, ...] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)
    kept: Any = None


@dataclass(frozen=True)
class Memo:
    """One entry of memory in a prompt. The blanked control keeps the title and loses the rest.

    `dialogue` holds chat messages that go before the text: a question, its reply, and so on.
    """

    title: str
    text: str
    dialogue: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reply:
    """A reply, with the very tokens that were sampled. Training uses these, never the text."""

    text: str = ""
    prompt: str = ""
    prompt_ids: Tokens = ()
    ids: Tokens = ()
    logprobs: tuple[float, ...] = ()
    choices: tuple[Tokens, ...] = ()
    cut: bool = False
    memos_dropped: int = 0


@dataclass
class Turn:
    """An action, or the reflection that precedes `episode`. Credit fills the last three fields."""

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


@dataclass
class MetaEpisode:
    """Several episodes on one task. `score` is the sum of their scores, less all penalties."""

    task: Task
    episodes: list[Episode] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    score: float = 0.0


@dataclass
class Group:
    """The meta-episodes that share a task. Those that crashed or hung are in `failures` only."""

    task: Task
    members: list[MetaEpisode] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def has_signal(self) -> bool:
        return len({tuple(e.reward for e in member.episodes) for member in self.members}) > 1


@dataclass(frozen=True)
class Ceilings:
    """The best possible last-episode rewards, in the environment's own units."""

    no_memory: float
    best: float
    others: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """What a sampler is asked. With `choices`, the reply must be exactly one of them.

    A sampler that is `text_only` gets `messages` in place of `prompt`: the user's and the
    model's in turn, with the user's first and last.
    """

    key: int
    prompt: Tokens
    seed: int
    max_tokens: int
    stop: frozenset[int] = frozenset()
    choices: tuple[Tokens, ...] = ()
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    messages: tuple[str, ...] = ()


@dataclass(frozen=True)
class Completion:
    """What a sampler answers.

    `ids` includes the stop token. `logprobs` are taken after temperature and constraints; training
    never asks for top-p or top-k. A sampler that is `text_only` gives `text` in place of both.
    """

    key: int
    ids: Tokens
    logprobs: tuple[float, ...]
    finish: Literal["stop", "length"]
    text: str = ""
