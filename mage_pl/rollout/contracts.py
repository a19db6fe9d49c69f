"""Refuses what a memory or a sampler gives in the wrong type, before it can do harm elsewhere."""

import reprlib
from collections.abc import Container, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from operator import index
from typing import Any

from mage_pl.core.errors import ConfigError
from mage_pl.core.messages import Completion, Message, Tokens
from mage_pl.core.plugins import Memory
from mage_pl.core.sampler import Sampler
from mage_pl.core.trajectory import Episode, Memo

_ROLES = "system", "user", "assistant"
_TEXT = str, int, float


def memos(given: Any, memory: Memory, hook: str, episodes: int) -> list[Memo]:
    if isinstance(given, str) or not isinstance(given, (list, Iterable)):
        raise _wrong(memory, hook, given, "a list of Memo")
    checked = []
    for memo in given:
        if not isinstance(memo, Memo):
            raise _wrong(memory, hook, [memo], "a list of Memo")
        if not (isinstance(memo.title, _TEXT) and isinstance(memo.text, _TEXT)):
            raise _wrong(memory, hook, (memo.title, memo.text), "text as a Memo's title and text")
        if memo.episode is not None and memo.episode not in range(episodes):
            raise _wrong(memory, hook, memo.episode, "an episode's index as a Memo's `episode`")
        if (said := memo.dialogue) != ():
            if not (isinstance(said, list | tuple) and all(map(_is_message, said))):
                raise _wrong(memory, hook, said, "a tuple of Message as a Memo's dialogue")
            memo = memo if isinstance(said, tuple) else replace(memo, dialogue=tuple(said))
        checked.append(memo)
    return checked


def digest(memory: Memory, episodes: Sequence[Episode]) -> Generator[str, str, None]:
    """The memory's own questions."""
    questions, answer = memory.digest(episodes), None
    if not isinstance(questions, Generator):
        raise _wrong(memory, "digest", questions, "a generator of prompts")
    try:
        while (question := questions.send(answer)) is not None:  # type: ignore[arg-type]
            if not isinstance(question, str):
                raise _wrong(memory, "digest", question, "each prompt as text")
            answer = yield question
    except StopIteration:
        return
    finally:
        questions.close()


def completions(sampler: Sampler, waiting: Container[int]) -> Iterator[Completion]:
    """What `poll` gives. The caller takes each out of `waiting` before it asks for the next."""
    given = sampler.poll()
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise _wrong(sampler, "poll", given, "a list of Completion")
    for done in given:
        if not isinstance(done, Completion):
            raise _wrong(sampler, "poll", [done], "a list of Completion")
        if not isinstance(done.key, int) or done.key not in waiting:
            raise _wrong(sampler, "poll", done.key, "each request's key, once")
        if done.finish not in ("stop", "length", "refused"):
            raise _wrong(sampler, "poll", done.finish, "the finish stop, length or refused")
        if not isinstance(done.text, str):
            raise _wrong(sampler, "poll", done.text, "a Completion's text as text")
        yield done


def tokens(
    sampler: Sampler, done: Completion, choices: tuple[Tokens, ...], vocabulary: int
) -> tuple[Tokens, tuple[float, ...]]:
    """A completion's ids and log-probabilities, from any sequences of numbers."""
    try:
        ids, logprobs = tuple(map(index, done.ids)), tuple(map(float, done.logprobs))
    except (TypeError, ValueError):
        given = done.ids, done.logprobs
        raise _wrong(sampler, "poll", given, "ids and logprobs as tuples of numbers") from None
    if len(ids) != len(logprobs):
        raise _wrong(sampler, "poll", logprobs, f"logprobs for all {len(ids)} ids")
    if ids and (min(ids) < 0 or (vocabulary and max(ids) >= vocabulary)):
        raise _wrong(sampler, "poll", ids, "ids that the model has")
    if choices and ids not in choices:
        raise _wrong(sampler, "poll", ids, "the ids of one of the request's choices")
    return ids, logprobs


def _is_message(message: Any) -> bool:
    typed = isinstance(message, Message) and isinstance(message.content, str)
    return typed and message.role in _ROLES


def _wrong(plugin: Memory | Sampler, hook: str, given: Any, wanted: str) -> ConfigError:
    kind = "memory" if isinstance(plugin, Memory) else "sampler"
    return ConfigError(
        f"model.{kind}: {type(plugin).__name__}.{hook} must give {wanted}, "
        f"and gave {reprlib.repr(given)}"
    )
