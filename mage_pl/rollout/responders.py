"""Who answers a meta-episode's questions: a model, through a sampler."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Protocol

from mage_pl.core.errors import ConfigError
from mage_pl.core.messages import Completion, Request, Tokens
from mage_pl.core.sampler import Sampler
from mage_pl.core.trajectory import Reply
from mage_pl.rollout import contracts
from mage_pl.rollout.chat import Chat, Encoded
from mage_pl.rollout.participant import Ask, Refusal
from mage_pl.rollout.prompts import CHARACTERS_PER_TOKEN


class Responder(Protocol):
    def submit(self, key: int, ask: Ask) -> None: ...

    def poll(self) -> list[tuple[int, Reply]]: ...


class ModelResponder:
    """Asks a sampler. An instance serves one set of weights."""

    def __init__(self, chat: Chat, sampler: Sampler, *decoding: Any, vocabulary: int = 0) -> None:
        self._chat, self._sampler, self._decoding = chat, sampler, decoding
        self._vocabulary = vocabulary
        self._waiting: dict[int, tuple[Ask, Encoded, tuple[Tokens, ...]]] = {}

    def submit(self, key: int, ask: Ask) -> None:
        prompt, choices = self._chat.prompt(ask.prompt), choices_of(self._chat, ask)
        limit = max(map(len, choices), default=ask.form.max_tokens)
        self._waiting[key] = ask, prompt, choices
        self._sampler.submit(
            Request(key, prompt.ids, ask.seed, limit, self._chat.stop, choices, *self._decoding)
        )

    def poll(self) -> list[tuple[int, Reply]]:
        finished = contracts.completions(self._sampler, self._waiting)
        return [(done.key, self._reply(done)) for done in finished]

    def _reply(self, done: Completion) -> Reply:
        ask, prompt, choices = self._waiting.pop(done.key)
        if done.finish == "refused":
            return Refusal(done.text)
        ids, logprobs = contracts.tokens(self._sampler, done, choices, self._vocabulary)
        return Reply(
            text=ask.legal[choices.index(ids)] if choices else self._chat.decode(ids),
            prompt=prompt.text,
            prompt_ids=prompt.ids,
            ids=ids,
            logprobs=logprobs,
            choices=choices,
            cut=done.finish == "length",
            memos_dropped=prompt.memos_dropped,
            calls=self._chat.calls(prompt.ids, ids, ask.prompt.tools),
        )


class TextResponder:
    """Asks a sampler that is `text_only`. With no tokenizer, a prompt's length is an estimate."""

    def __init__(self, max_prompt_tokens: int, sampler: Sampler, *decoding: Any) -> None:
        self._limit, self._sampler, self._decoding = max_prompt_tokens, sampler, decoding
        self._waiting: dict[int, Reply] = {}

    def submit(self, key: int, ask: Ask) -> None:
        def size(dropped: int) -> float:
            return len(ask.prompt.text(dropped)) / CHARACTERS_PER_TOKEN

        dropped = ask.prompt.fewest_to_drop(size, self._limit)
        self._waiting[key] = Reply(prompt=ask.prompt.text(dropped), memos_dropped=dropped)
        request = Request(key, (), ask.seed, ask.form.max_tokens, frozenset(), (), *self._decoding)
        self._sampler.submit(replace(request, messages=ask.prompt.plain(dropped)))

    def poll(self) -> list[tuple[int, Reply]]:
        finished = contracts.completions(self._sampler, self._waiting)
        return [(done.key, self._reply(done)) for done in finished]

    def _reply(self, done: Completion) -> Reply:
        # Half of a surrogate pair could be written to no file.
        text = done.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        reply = replace(self._waiting.pop(done.key), text=text, cut=done.finish == "length")
        return Refusal(text) if done.finish == "refused" else reply


class Greedy:
    """Asks each distinct question once: with no sampling, its reply would be the same."""

    def __init__(self, responder: Responder) -> None:
        self._responder = responder
        self._known: dict[Hashable, Reply] = {}
        self._asking: dict[Hashable, list[int]] = {}
        self._questions: dict[int, Hashable] = {}
        self._ready: list[tuple[int, Reply]] = []

    def submit(self, key: int, ask: Ask) -> None:
        question = ask.prompt, ask.form, ask.legal
        if reply := self._known.get(question):
            self._ready.append((key, reply))
        elif waiting := self._asking.get(question):
            waiting.append(key)
        else:
            self._asking[question], self._questions[key] = [key], question
            self._responder.submit(key, ask)

    def poll(self) -> list[tuple[int, Reply]]:
        ready, self._ready = self._ready, []
        for first, reply in () if ready else self._responder.poll():
            question = self._questions.pop(first)
            self._known[question] = reply
            ready += [(key, reply) for key in self._asking.pop(question)]
        return ready


def choices_of(chat: Chat, ask: Ask) -> tuple[Tokens, ...]:
    if ask.form.format != "choice":
        return ()
    if not ask.legal:
        raise ConfigError("the `choice` format needs an environment that lists its legal actions")
    return chat.choices(ask.legal)
