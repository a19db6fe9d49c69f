"""Turns prompts into token ids, with the model's own chat template."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain
from typing import Any

from mage_pl.core.errors import ConfigError
from mage_pl.core.messages import Message, Tokens
from mage_pl.rollout import thoughts
from mage_pl.rollout.chat_template import ChatTemplate
from mage_pl.rollout.prompts import Prompt

log = logging.getLogger(__name__)
_MARK = "\ue000"


@dataclass(frozen=True)
class Encoded:
    text: str
    ids: Tokens
    memos_dropped: int


class Chat:
    """A tokenizer and its template."""

    def __init__(
        self,
        tokenizer: Any,
        options: Mapping[str, Any],
        stop: Iterable[int],
        max_prompt_tokens: int,
    ) -> None:
        self._tokenizer, self.template = tokenizer, ChatTemplate(tokenizer, options)
        self._limit, self._warned = max_prompt_tokens, False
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

    def example_ids(self, text: str) -> Tokens:
        """A whole reply that is to be imitated. Of special tokens it has a thought's markers."""
        pieces = thoughts.MARKER.split(text) if self._special.search(text) else [text]
        encoded = (self._encode(p, as_text=not n % 3) for n, p in enumerate(pieces) if p)
        return (*chain.from_iterable(encoded), self._end)

    def decode(self, ids: Tokens) -> str:
        body = ids[:-1] if ids and ids[-1] in self.stop else ids
        return str(self._tokenizer.decode(list(body), clean_up_tokenization_spaces=False))

    def _fit(self, prompt: Prompt) -> Encoded:
        less = cache(lambda dropped: Encoded(*self.encode(prompt.messages(dropped)), dropped))
        encoded = less(prompt.fewest_to_drop(lambda dropped: len(less(dropped).ids), self._limit))
        if len(encoded.ids) > self._limit and not self._warned:
            self._warned = True
            log.warning(
                "A prompt has %d tokens with no memory left to drop, and max_prompt_tokens is %d. "
                "The rules and the present episode are never cut.",
                *(len(encoded.ids), self._limit),
            )
        return encoded

    def encode(self, messages: Sequence[Message] | str) -> tuple[str, Tokens]:
        """The text and the tokens of a whole prompt. Text has been through the template already."""
        if isinstance(messages, str):
            return messages, self._encode(messages)
        messages = self.template.suited(messages)
        if not any(self._special.search(message.content) for message in messages):
            text = self.template.prompt(messages)
            return text, self._encode(text)
        # What looks like a special token inside a message stays text.
        marks = [Message(m.role, f"{_MARK}{n}{_MARK}") for n, m in enumerate(messages)]
        pieces = self.template.prompt(marks).split(_MARK)
        pieces[1::2] = [messages[int(n)].content for n in pieces[1::2]]
        encoded = (self._encode(piece, as_text=n % 2 == 1) for n, piece in enumerate(pieces))
        return "".join(pieces), tuple(chain.from_iterable(encoded))

    def _end_of_turn(self, special: Mapping[str, int]) -> int | None:
        """The special token with which the template closes a reply, and not also a thought."""
        between, after = self.template.around_a_reply()
        while (found := self._special.match(after := after.lstrip())) and found[0] in between:
            after = after[found.end() :]
        return special[found[0]] if found else None

    def _encode(self, text: str, *, as_text: bool = False) -> Tokens:
        encoded = self._tokenizer(text, add_special_tokens=False, split_special_tokens=as_text)
        return tuple(encoded["input_ids"])
