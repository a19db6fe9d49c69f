"""What is said: messages, a sampler's requests and completions, and an environment's actions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, Self

from mage_pl.core.settings import ReplyFormat
from mage_pl.core.tools import Call, Calls

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Message:
    """One message of a chat. The assistant's may make a `call`, which the tool's answers."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    call: Call | None = None

    def as_dict(self) -> dict[str, str]:
        """As chat templates and servers take it."""
        return {"role": self.role, "content": self.content}


def merged(messages: Iterable[Message], gap: str = "") -> tuple[Message, ...]:
    """What one role says in a row, as one message."""
    runs = groupby(messages, lambda message: (message.role, message.call))
    return tuple(Message(role, gap.join(m.content for m in run), c) for (role, c), run in runs)


def exchange(calls: Calls, results: Iterable[str]) -> Iterator[Message]:
    """Each call in a message of its own, as some templates take no more, and then its result."""
    for number, (call, result) in enumerate(zip(calls.each, results, strict=True)):
        yield Message("assistant", "" if number else calls.text, call if call.name else None)
        yield Message("tool", result, call) if call.name else Message("user", result)


@dataclass(frozen=True)
class Request:
    """What a sampler is asked. With `choices`, the reply must be exactly one of them.

    A sampler that is `text_only` gets `messages` in place of `prompt`.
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
    messages: tuple[Message, ...] = ()


@dataclass(frozen=True)
class Completion:
    """What a sampler answers.

    `ids` includes the stop token. `logprobs` are taken after temperature and constraints; training
    never asks for top-p or top-k. A sampler that is `text_only` gives `text` in place of both.
    If a server `refused` to answer, `text` says why, and the meta-episode counts as failed.
    """

    key: int
    ids: Tokens
    logprobs: tuple[float, ...]
    finish: Literal["stop", "length", "refused"]
    text: str = ""


class Action(str):
    """The answer that an environment is sent, with the reply that it was read from.

    Attributes:
        reply: The whole reply, as the model wrote it.
        said: What follows its last thought; "" if that was cut short.
        form: The format that was asked for.
        ids: The reply's tokens; none if the sampler gives text only.
        calls: The calls that it makes, if the environment offers tools.
    """

    reply: str
    said: str
    form: ReplyFormat
    ids: Tokens
    calls: Calls

    def __new__(
        cls,
        answer: str = "",
        reply: str | None = None,
        said: str | None = None,
        form: ReplyFormat = "plain",
        ids: Tokens = (),
        calls: Calls = Calls(),
    ) -> Self:
        action = super().__new__(cls, answer)
        action.reply = answer if reply is None else reply
        action.said = action.reply if said is None else said
        action.form, action.ids, action.calls = form, ids, calls
        return action
