"""Tools in plain text, for a model whose chat template has no format for them."""

import json
import re
from collections.abc import Sequence

from mage_pl.core.messages import Message, merged
from mage_pl.core.tools import Call, Calls, Tool

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_CALL = re.compile(f"{_OPEN}(.*?)(?:{_CLOSE}|\\Z)", re.DOTALL)
FORM = '{"name": NAME, "arguments": {ARGUMENT: VALUE}}'


def shown(messages: Sequence[Message], tools: Sequence[Tool]) -> Sequence[Message]:
    """The tools go into the system message, calls into the replies, and results to the user."""
    if not tools and not any(m.call or m.role == "tool" for m in messages):
        return messages
    said = [_as_text(message) for message in messages]
    if tools:
        listed = "\n".join(json.dumps(t.as_dict()["function"], ensure_ascii=False) for t in tools)
        offer = f"You can use these tools:\n{listed}\nTo call one, write {_OPEN}{FORM}{_CLOSE}"
        said.insert(said[0].role == "system", Message("system", offer))
    return merged(said, "\n\n")


def written(text: str, call: Call) -> str:
    body = json.dumps(call.as_dict()["function"], ensure_ascii=False)
    return "\n".join(filter(None, (text, f"{_OPEN}{body}{_CLOSE}")))


def read(said: str) -> Calls:
    """The calls in what a reply says outside its thinking."""
    pieces = _CALL.split(said)
    calls = tuple(map(_call, pieces[1::2]))
    return Calls("".join(pieces[::2]).strip() if any(c.name for c in calls) else said, calls)


def _call(body: str) -> Call:
    try:
        return Call.of(json.loads(body, strict=False))
    except (ValueError, RecursionError):
        return Call()


def _as_text(message: Message) -> Message:
    if message.role == "tool":
        return Message("user", f"<tool_response>{message.content}</tool_response>")
    return Message("assistant", written(message.content, message.call)) if message.call else message
