"""What passes between the rollout and a sampler: messages, requests and completions."""

from dataclasses import dataclass
from typing import Literal

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Message:
    """One message of a chat."""

    role: Literal["system", "user", "assistant"]
    content: str

    def as_dict(self) -> dict[str, str]:
        """As chat templates and servers take it."""
        return {"role": self.role, "content": self.content}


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
    """

    key: int
    ids: Tokens
    logprobs: tuple[float, ...]
    finish: Literal["stop", "length"]
    text: str = ""
