"""Who answers a meta-episode's questions: a model through a sampler, or a warm start's teacher."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Protocol

from mage_pl.core.chance import Chance
from mage_pl.core.errors import ConfigError
from mage_pl.core.messages import Completion, Request, Tokens
from mage_pl.core.plugins import Sampler
from mage_pl.core.trajectory import Reply
from mage_pl.rollout import replies
from mage_pl.rollout.chat import Chat, Encoded
from mage_pl.rollout.participant import Ask

_CHARACTERS_PER_TOKEN = 3


class Responder(Protocol):
    def submit(self, key: int, ask: Ask) -> None: ...

    def poll(self) -> list[tuple[int, Reply]]: ...


class ModelResponder:
    """Asks a sampler. An instance serves one set of weights."""

    def __init__(self, chat: Chat, sampler: Sampler, *decoding: Any) -> None:
        self._chat, self._sampler, self._decoding = chat, sampler, decoding
        self._waiting: dict[int, tuple[Ask, Encoded, tuple[Tokens, ...]]] = {}

    def submit(self, key: int, ask: Ask) -> None:
        prompt, choices = self._chat.prompt(ask.prompt), _choices(self._chat, ask)
        limit = max(map(len, choices), default=ask.form.max_tokens)
        self._waiting[key] = ask, prompt, choices
        self._sampler.submit(
            Request(key, prompt.ids, ask.seed, limit, self._chat.stop, choices, *self._decoding)
        )

    def poll(self) -> list[tuple[int, Reply]]:
        return [(done.key, self._reply(done)) for done in self._sampler.poll()]

    def _reply(self, done: Completion) -> Reply:
        ask, prompt, choices = self._waiting.pop(done.key)
        return Reply(
            text=ask.legal[choices.index(done.ids)] if choices else self._chat.decode(done.ids),
            prompt=prompt.text,
            prompt_ids=prompt.ids,
            ids=done.ids,
            logprobs=done.logprobs,
            choices=choices,
            cut=done.finish == "length",
            memos_dropped=prompt.memos_dropped,
        )


class TextResponder:
    """Asks a sampler that is `text_only`. With no tokenizer, a prompt's length is an estimate."""

    def __init__(self, max_prompt_tokens: int, sampler: Sampler, *decoding: Any) -> None:
        self._limit = max_prompt_tokens * _CHARACTERS_PER_TOKEN
        self._sampler, self._decoding = sampler, decoding
        self._waiting: dict[int, Reply] = {}

    def submit(self, key: int, ask: Ask) -> None:
        dropped = ask.prompt.fewest_to_drop(lambda n: len(ask.prompt.text(n)) <= self._limit)
        self._waiting[key] = Reply(prompt=ask.prompt.text(dropped), memos_dropped=dropped)
        request = Request(key, (), ask.seed, ask.form.max_tokens, frozenset(), (), *self._decoding)
        self._sampler.submit(replace(request, messages=ask.prompt.messages(dropped)))

    def poll(self) -> list[tuple[int, Reply]]:
        return [(done.key, self._reply(done)) for done in self._sampler.poll()]

    def _reply(self, done: Completion) -> Reply:
        return replace(self._waiting.pop(done.key), text=done.text, cut=done.finish == "length")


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


class Teacher:
    """Moves at random, and reflects by restating the end that the agent was shown."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._ready: list[tuple[int, Reply]] = []

    def submit(self, key: int, ask: Ask) -> None:
        self._ready.append((key, self._move(ask) if ask.kind == "act" else self._reflect(ask)))

    def poll(self) -> list[tuple[int, Reply]]:
        ready, self._ready = self._ready, []
        return ready

    def _move(self, ask: Ask) -> Reply:
        if not ask.legal:
            raise ConfigError("a warm start needs an environment that lists its legal actions")
        return Reply(replies.written(Chance(ask.seed).choice(ask.legal), ask.form.format, "action"))

    def _reflect(self, ask: Ask) -> Reply:
        if ask.seen is None:  # a memory's own question
            return Reply()
        text = replies.written(ask.seen.text, ask.form.format, "remark")
        if ask.form.format == "choice":
            if ask.seen.note not in ask.legal:  # such as an episode that ran out of turns
                return Reply()
            text = str(ask.seen.note)
        prompt, ids = self._chat.prompt(ask.prompt), self._chat.reply_ids(text)
        certain = (0.0,) * len(ids)
        return Reply(text, prompt.text, prompt.ids, ids, certain, _choices(self._chat, ask))


def _choices(chat: Chat, ask: Ask) -> tuple[Tokens, ...]:
    if ask.form.format != "choice":
        return ()
    if not ask.legal:
        raise ConfigError("the `choice` format needs an environment that lists its legal actions")
    return chat.choices(ask.legal)
