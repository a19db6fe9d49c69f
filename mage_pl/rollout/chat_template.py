"""A model's chat template, and the form in which it can show our messages."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from mage_pl.core.errors import ConfigError
from mage_pl.core.messages import Message, merged
from mage_pl.core.tools import Tool

DATE = "2026-01-01"  # what a template takes for today: with the real date no run would repeat
_CLOCK = (  # a macro, as transformers hands a template no function
    "{% macro strftime_now(form) %}{% set day = namespace(text=form) %}"
    "{% for code, text in date_codes %}{% set day.text = day.text.replace(code, text) %}"
    "{% endfor %}{{ day.text }}{% endmacro %}\n"
)
_SYSTEM, _EARLIER, _REPLY, _QUESTION = (
    Message("system", "7301"),
    Message("user", "7302"),
    Message("assistant", "7303"),
    Message("user", "7304"),
)


class ChatTemplate:
    """It is tried on sample chats, and refused if it shows no message in any form.

    A model with no template gets the prompt and a cue.
    """

    def __init__(self, tokenizer: Any, options: Mapping[str, Any]) -> None:
        self._tokenizer, self._options = tokenizer, _dated(tokenizer, options)
        self._in_parts = False
        if fault := self._fault(_QUESTION):
            self._in_parts = True  # as multimodal templates want them
            if self._fault(_QUESTION):
                raise ConfigError(f"model.policy: the model's chat template {fault}")
        self._takes_system = not self._fault(_SYSTEM, _QUESTION)
        self._takes_turns = not self._fault(_EARLIER, _REPLY, _QUESTION)
        if self._takes_system and self._takes_turns:
            self._takes_system = not self._fault(_SYSTEM, _EARLIER, _REPLY, _QUESTION)

    @cached_property
    def ending(self) -> str:
        """What follows the last message of every prompt."""
        return self.prompt([_QUESTION]).rpartition(_QUESTION.content)[2]

    def suited(self, messages: Sequence[Message]) -> Sequence[Message]:
        """What the template would drop or refuse goes into the user's message."""
        if self._takes_system and self._takes_turns:
            return messages
        lost = {"system": not self._takes_system, "assistant": not self._takes_turns}
        said = [Message("user", m.content) if lost.get(m.role) else m for m in messages]
        return merged(said, "\n\n")

    def prompt(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> str:
        """The text to which a reply is added, for messages that are `suited`."""
        return self.whole(messages, tools, add_generation_prompt=True)

    def whole(self, messages: Sequence[Message], tools: Sequence[Tool], **how: Any) -> str:
        offered = {"tools": [tool.as_dict() for tool in tools]} if tools else {}
        try:
            return self._render(self._plain(messages), **offered, **how)
        except Exception as error:  # a template can raise anything
            raise ConfigError(f"model.policy: the model's chat template fails: {error}") from error

    def around_a_reply(self) -> tuple[str, str]:
        """What the template writes between a thought and its answer, and after the answer."""
        chat = self._plain([_QUESTION, _REPLY])
        chat[-1]["reasoning_content"] = _EARLIER.content
        try:
            before, _, after = self._render(chat).partition(_REPLY.content)
        except Exception:
            return "", ""
        return before.partition(_EARLIER.content)[2], after

    def _fault(self, *messages: Message) -> str | None:
        try:
            text = self._render(self._plain(messages), add_generation_prompt=True)
        except Exception as error:
            return f"fails: {error}"
        shown = all(m.content in text and f"'{m.content}'}}" not in text for m in messages)
        return None if shown else "leaves out the text of a message"

    def _plain(self, messages: Sequence[Message]) -> list[dict[str, Any]]:
        chat: list[dict[str, Any]] = [message.as_dict() for message in messages]
        for number, (message, entry) in enumerate(zip(messages, chat, strict=True)):
            if message.role == "tool" and message.call:  # Mistral's ids have nine characters
                entry |= {"name": message.call.name, "tool_call_id": f"{number - 1:09}"}
            elif message.call:
                entry["tool_calls"] = [message.call.as_dict() | {"id": f"{number:09}"}]
            if self._in_parts:
                entry["content"] = [{"type": "text", "text": message.content}]
        return chat

    def _render(self, chat: list[dict[str, Any]], **how: Any) -> str:
        if not self._tokenizer.chat_template:
            cued = (m["content"] + ("\nAnswer:\n" if m["role"] == "user" else "\n") for m in chat)
            return (self._tokenizer.bos_token or "") + "".join(cued)
        return str(self._tokenizer.apply_chat_template(chat, tokenize=False, **self._options | how))


def _dated(tokenizer: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with a fixed day in place of the clock of a template that reads one."""
    if "strftime_now" not in str(options.get("chat_template") or tokenizer.chat_template):
        return dict(options)
    try:
        day = datetime.fromisoformat(str(options.get("date", DATE)))
    except ValueError:
        raise ConfigError(f"model.policy.chat_options.date must look like {DATE}") from None
    source = tokenizer.get_chat_template(options.get("chat_template"))
    codes = [[code, day.strftime(code)] for code in set(re.findall("%-?[A-Za-z]", source))]
    return {**options, "chat_template": _CLOCK + source, "date_codes": codes}
