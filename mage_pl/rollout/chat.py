"""Turns prompts into token ids, with the model's own chat template."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import chain
from typing import Any

from mage_pl.core.errors import ConfigError
from mage_pl.core.messages import Message, Tokens
from mage_pl.core.tools import Call, Calls, Tool
from mage_pl.rollout import native_tools, plain_tools, thoughts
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

    def call_ids(self, prompt: str, text: str, call: Call) -> Tokens:
        """A whole reply that calls a tool, to be imitated."""
        if not self.native_tools:
            return self.example_ids(thoughts.continuing(prompt, plain_tools.written(text, call)))
        held: list[str] = []
        (marked,), _ = self._marked([Message("assistant", text, call)], (), held)
        _, ids = self._unmarked(
            self.native_tools.written(text and marked.content, marked.call), held
        )
        end = next((n for n in reversed(range(len(ids))) if ids[n] in self.stop), None)
        return (*ids, self._end) if end is None else ids[: end + 1]

    def calls(self, prompt: Tokens, ids: Tokens, tools: Sequence[Tool]) -> Calls | None:
        """A reply's calls, if they are in a format of the model's own."""
        return self.native_tools.read(prompt, ids, tools) if tools and self.native_tools else None

    @cached_property
    def native_tools(self) -> native_tools.NativeTools | None:
        return native_tools.of_model(self._tokenizer, self.template)

    def decode(self, ids: Tokens) -> str:
        body = ids[:-1] if ids and ids[-1] in self.stop else ids
        return str(self._tokenizer.decode(list(body), clean_up_tokenization_spaces=False))

    def _fit(self, prompt: Prompt) -> Encoded:
        less = cache(lambda n: Encoded(*self.encode(prompt.messages(n), prompt.tools), n))
        encoded = less(prompt.fewest_to_drop(lambda dropped: len(less(dropped).ids), self._limit))
        if len(encoded.ids) > self._limit and not self._warned:
            self._warned = True
            log.warning(
                "A prompt has %d tokens with no memory left to drop, and max_prompt_tokens is %d. "
                "The rules and the present episode are never cut.",
                *(len(encoded.ids), self._limit),
            )
        return encoded

    def encode(
        self, messages: Sequence[Message] | str, tools: Sequence[Tool] = ()
    ) -> tuple[str, Tokens]:
        """The text and the tokens of a whole prompt. Text has been through the template already."""
        if isinstance(messages, str):
            return messages, self._encode(messages)
        if not ((tools or any(message.call for message in messages)) and self.native_tools):
            messages, tools = plain_tools.shown(messages, tools), ()
        messages = self.template.suited(messages)
        texts = [message.content + str(message.call or "") for message in messages]
        if not any(map(self._special.search, [*texts, *map(repr, tools)])):
            text = self.template.prompt(messages, tools)
            return text, self._encode(text)
        held: list[str] = []
        return self._unmarked(self.template.prompt(*self._marked(messages, tools, held)), held)

    def _marked(
        self, messages: Sequence[Message], tools: Sequence[Tool], held: list[str]
    ) -> tuple[list[Any], list[Tool]]:
        """What looks like a special token must stay text. It goes to `held`, and leaves a mark."""

        def mark(text: str) -> str:
            held.append(text)
            return f"{_MARK}{len(held) - 1}{_MARK}"

        def within(value: Any) -> Any:
            fields = vars(value).items()
            hidden = f"{self._special.pattern}|{_MARK}"
            return replace(value, **{k: re.sub(hidden, lambda m: mark(m[0]), v) for k, v in fields})

        marked = [Message(m.role, mark(m.content), m.call and within(m.call)) for m in messages]
        return marked, [within(tool) for tool in tools]

    def _unmarked(self, text: str, held: Sequence[str]) -> tuple[str, Tokens]:
        pieces = text.split(_MARK)
        pieces[1::2] = [held[int(n)] for n in pieces[1::2]]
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
