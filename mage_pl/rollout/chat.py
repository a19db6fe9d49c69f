"""Turns prompts into token ids, with the model's own chat template."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from mage_pl.core.errors import ConfigError
from mage_pl.core.messages import Message, Tokens
from mage_pl.rollout.prompts import Prompt

log = logging.getLogger(__name__)
_PLACEHOLDER = "\ue000"


@dataclass(frozen=True)
class Encoded:
    text: str
    ids: Tokens
    memos_dropped: int


class Chat:
    """A tokenizer and its template. A model with no template gets the prompt and a cue."""

    def __init__(
        self,
        tokenizer: Any,
        options: Mapping[str, Any],
        stop: Iterable[int],
        max_prompt_tokens: int,
    ) -> None:
        self._tokenizer, self._options, self._limit = tokenizer, options, max_prompt_tokens
        self._warned = False
        special = {t.content: i for i, t in tokenizer.added_tokens_decoder.items() if t.special}
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")
        stops = [i for i in (self._end_of_turn(special), tokenizer.eos_token_id) if i is not None]
        stops += stop
        if not stops:
            raise ConfigError("the model names no token that ends a reply")
        self.stop, self._end = frozenset(stops), stops[0]
        # Most prompts of a step are asked many times.
        self.prompt = lru_cache(4096)(self._fit)
        self.choices = lru_cache(4096)(lambda options: tuple(map(self.reply_ids, options)))

    def reply_ids(self, text: str) -> Tokens:
        """A whole reply. Its end token keeps one choice from being a prefix of another."""
        return (*self._encode(text, as_text=True), self._end)

    def decode(self, ids: Tokens) -> str:
        body = ids[:-1] if ids and ids[-1] in self.stop else ids
        return str(self._tokenizer.decode(list(body), clean_up_tokenization_spaces=False))

    def _fit(self, prompt: Prompt) -> Encoded:
        less = cache(lambda dropped: Encoded(*self._template(prompt.messages(dropped)), dropped))
        encoded = less(prompt.fewest_to_drop(lambda dropped: len(less(dropped).ids) <= self._limit))
        if len(encoded.ids) > self._limit and not self._warned:
            self._warned = True
            log.warning(
                "A prompt has %d tokens with no memory left to drop, and max_prompt_tokens is %d. "
                "The rules and the present episode are never cut.",
                *(len(encoded.ids), self._limit),
            )
        return encoded

    def _template(self, messages: Sequence[Message]) -> tuple[str, Tokens]:
        if not any(self._special.search(message.content) for message in messages):
            text = self._render(messages)
            return text, self._encode(text)
        # What looks like a special token inside a message stays text.
        empty = [Message(message.role, _PLACEHOLDER) for message in messages]
        text, *frames = self._render(empty).split(_PLACEHOLDER)
        ids = self._encode(text)
        for message, frame in zip(messages, frames, strict=True):
            text += message.content + frame
            ids += self._encode(message.content, as_text=True) + self._encode(frame)
        return text, ids

    def _render(self, messages: Sequence[Message]) -> str:
        if not self._tokenizer.chat_template:
            cued = (m.content + ("\nAnswer:\n" if m.role == "user" else "\n") for m in messages)
            return (self._tokenizer.bos_token or "") + "".join(cued)
        return str(
            self._tokenizer.apply_chat_template(
                [message.as_dict() for message in messages],
                tokenize=False,
                add_generation_prompt=True,
                **self._options,
            )
        )

    def _end_of_turn(self, special: Mapping[str, int]) -> int | None:
        """The special token with which the template closes a reply."""
        if not self._tokenizer.chat_template:
            return None
        chat = [Message("user", "?").as_dict(), Message("assistant", _PLACEHOLDER).as_dict()]
        text = self._tokenizer.apply_chat_template(chat, tokenize=False, **self._options)
        found = self._special.match(text.partition(_PLACEHOLDER)[2].lstrip())
        return special[found[0]] if found else None

    def _encode(self, text: str, *, as_text: bool = False) -> Tokens:
        encoded = self._tokenizer(text, add_special_tokens=False, split_special_tokens=as_text)
        return tuple(encoded["input_ids"])
