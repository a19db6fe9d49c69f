"""Reads a row of supervised data, in TRL's layouts and ShareGPT's."""

import json
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mage_pl.core.messages import Message, merged
from mage_pl.core.tools import Call, Tool

_CHATS, _REPLIES = ("messages", "conversations"), ("completion", "response")
_ROLES: dict[str, Any] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    "tool": "tool",
    **dict.fromkeys(("assistant", "gpt", "model"), "assistant"),
}


class Unusable(Exception):
    """One row is."""


def replies_of(row: Mapping[str, Any]) -> list[Any]:
    """Each of the assistant's messages; or, given a prompt and a completion, the completion's."""
    whole = next((row[name] for name in _CHATS if row.get(name)), None)
    reply = next((row[name] for name in _REPLIES if row.get(name) is not None), None)
    if whole:
        said = _messages(whole, None)
    elif row.get("prompt") and reply is not None:
        said = [(message, False) for message, _ in _messages(row["prompt"], "user")]
        said += _messages(reply, "assistant")
    else:
        raise Unusable(f"it needs `messages`, or `prompt` and `completion`, and has {list(row)}")
    chat = [message for message, _ in said]
    first = next((n for n, message in enumerate(chat) if message.role == "user"), len(chat))
    replies = [
        (merged(chat[:n], "\n\n"), message)
        for n, (message, taught) in enumerate(said)
        if taught and n > first and (message.call or message.content.strip())
    ]
    if not replies:
        raise Unusable("it has no reply of the assistant's to a message of the user's")
    return replies


def _messages(given: Any, role: Any) -> list[tuple[Message, bool]]:
    """Each, and whether it is to be taught."""
    if isinstance(given, list):
        return list(_said(given))
    if role is None:
        raise Unusable("its chat must be a list of messages")
    return [(Message(role, text_of(given)), role == "assistant")]


def _said(entries: Sequence[Any]) -> Iterator[tuple[Message, bool]]:
    """Each call in a message of its own, and then its result, as the agent will be shown them."""
    unanswered: deque[tuple[Message, bool]] = deque()
    for entry in entries:
        message, taught = _message(entry)
        if message.role == "tool" and unanswered:
            yield (calling := unanswered.popleft())
            yield replace(message, call=calling[0].call), False
            continue
        if unanswered:
            raise Unusable("a call of a tool has no result")
        calls = list(map(Call.of, _listed(entry.get("tool_calls"))))
        if not all(call.name for call in calls):
            raise Unusable("each of its `tool_calls` needs a `name`, and `arguments` by name")
        for number, call in enumerate(calls):
            unanswered.append(
                (Message("assistant", "" if number else message.content, call), taught)
            )
        if not calls:
            yield replace(message, role="user") if message.role == "tool" else message, taught
    yield from list(unanswered)[:1]


def tools_of(given: Any) -> tuple[Tool, ...]:
    try:
        functions = [entry.get("function", entry) for entry in _listed(given)]
        return tuple(
            Tool(f["name"], f.get("description", ""), json.dumps(f.get("parameters") or {}))
            for f in functions
        )
    except (AttributeError, KeyError, TypeError):
        raise Unusable("each of its `tools` must be a JSON schema with a `name`") from None


def _listed(given: Any) -> list[Any]:
    """Data sets store such lists as JSON text too."""
    try:
        return list((json.loads(given) if isinstance(given, str) and given else given) or ())
    except (ValueError, TypeError):
        raise Unusable(f"{given!r:.50} must be a list") from None


def _message(entry: Any) -> tuple[Message, bool]:
    if not isinstance(entry, dict):
        raise Unusable("a message must have a `role` and a `content`")
    named = entry.get("role") or entry.get("from")
    if not (role := _ROLES.get(str(named).strip().lower())):
        raise Unusable(f"the role {named!r:.50} is none of system, user, assistant and tool")
    content = entry.get("content", entry.get("value"))
    if entry.get("tool_calls") or (role == "tool" and isinstance(content, dict)):
        content = str(content) if isinstance(content, dict) else content or ""
    if isinstance(content, list):
        content = "".join(text_of(p.get("text") if isinstance(p, dict) else p) for p in content)
    taught = role == "assistant" and str(entry.get("weight")) not in ("0", "0.0")
    return Message(role, text_of(content)), taught


def text_of(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise Unusable(f"a message's content must be text, not {value!r:.50}")
    return str(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
