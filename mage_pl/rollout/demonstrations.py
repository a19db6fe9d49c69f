"""Reads what a warm start imitates: a file of chats, or the rollouts that a run stored."""

import json
import logging
import math
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from mage_pl.core.chance import derive
from mage_pl.core.errors import ConfigError
from mage_pl.core.messages import Message, merged
from mage_pl.core.trajectory import Reply, Turn
from mage_pl.files.limits import MAX_TABLE_BYTES
from mage_pl.files.migrations import migrated
from mage_pl.files.text import read_text, user_path
from mage_pl.rollout import thoughts
from mage_pl.rollout.chat import Chat
from mage_pl.rollout.chat_template import ChatTemplate

log = logging.getLogger(__name__)
_KEY = "model.warm_start.demonstrations"
_CHATS, _REPLIES = ("messages", "conversations"), ("completion", "response")
_SUFFIXES = ".jsonl", ".ndjson", ".json"
_CONTENT = re.compile(r"\S")
_ROLES: dict[str, Any] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "tool"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model"), "assistant"),
}


@dataclass(frozen=True)
class Demonstration:
    """Replies, each with its prompt: messages, or the text that a chat template made of them."""

    place: str
    replies: list[tuple[tuple[Message, ...] | str, str]]

    def turns(self, chat: Chat) -> list[Turn]:
        turns = []
        for asked, reply in self.replies:
            text, prompt = chat.encode(asked)
            ids = chat.example_ids(thoughts.continuing(text, reply))
            turns.append(Turn(0, "act", "", Reply(reply, "", prompt, ids, (0.0,) * len(ids))))
        return turns


class _Unusable(Exception):
    """One row is."""


def read(name: str, min_reward: float | None, template: ChatTemplate) -> list[Demonstration]:
    """A few rows that cannot be used are left out, with a warning."""
    found, faults, rollouts = [], [], 0
    for place, row in (row for path in _files(name) for row in _rows(path)):
        try:
            if "turns" in row and "version" in row:
                replies = _of_rollout(place, row, min_reward, template.ending)
                rollouts += 1
            else:
                replies = _of_chat(row)
            found += [Demonstration(place, replies)] if replies else []
        except _Unusable as fault:
            faults.append(f"{place}: {fault}")
    if len(faults) > (rollouts or len(found)):
        raise ConfigError(f"{_KEY}: {len(faults)} rows cannot be used, such as {faults[0]}")
    if not (found or rollouts):
        raise ConfigError(f"{_KEY}: {name} is empty")
    if min_reward is not None and not rollouts:
        raise ConfigError(f"model.warm_start.min_reward filters rollouts, and {name} holds chats")
    if not found:
        wanted = "was won" if min_reward is None else f"has a reward of at least {min_reward:g}"
        raise ConfigError(f"{_KEY}: no episode in {name} {wanted}; set a lower `min_reward`")
    _leave_out(tuple(faults))
    return found


def shuffled(
    shown: Sequence[Demonstration], chat: Chat, context: float, seed: int
) -> Iterator[list[Turn]]:
    """The turns of each, in a new order on every pass. One that is too long is left out."""
    too_long: set[int] = set()
    for epoch in count():
        shuffle = random.Random(derive(seed, "demonstrations", epoch)).sample
        for number in shuffle(range(len(shown)), len(shown)):
            turns = shown[number].turns(chat)
            if all(len(t.reply.prompt_ids) + len(t.reply.ids) <= context for t in turns):
                yield turns
                continue
            fault = f"{shown[number].place}: it is longer than the model's {context:,} tokens"
            if not too_long:
                log.warning("Demonstrations are left out for their length, such as %s", fault)
            too_long.add(number)
            if 2 * len(too_long) > len(shown):
                raise ConfigError(f"{_KEY}: most cannot be used, such as {fault}")


@lru_cache(1)  # the file is read twice
def _leave_out(faults: tuple[str, ...]) -> None:
    if faults:
        log.warning("Left out %d demonstrations: %s", len(faults), "; ".join(faults[:5]))


def _files(name: str) -> list[Path]:
    path = user_path(name)
    if not path.exists():
        raise ConfigError(f"{_KEY}: there is no file {name}; give chats, a run, or `expert`")
    if not path.is_dir():
        return [path]
    if (path / "config.yaml").exists() or (path / "rollouts").is_dir():
        path /= "rollouts"
    if files := sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in _SUFFIXES):
        return files
    raise ConfigError(f"{_KEY}: {path} holds no chats and no rollouts")


def _rows(path: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Objects one after another, or a list of them; each with its place."""
    if path.suffix.lower() in (".csv", ".tsv", ".parquet"):
        raise ConfigError(f"{_KEY}: save {path} as JSON Lines")
    text, line, start, end = read_text(path, MAX_TABLE_BYTES), 1, 0, 0
    while found := _CONTENT.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{path}, line {line}: broken JSON: {error}") from None
        for n, row in enumerate(value, 1) if isinstance(value, list) else [(0, value)]:
            cells = {k.strip().lower(): v for k, v in row.items()} if isinstance(row, dict) else {}
            yield f"{path}, row {n}" if n else f"{path}, line {line}", cells


def _of_rollout(
    place: str, row: Mapping[str, Any], min_reward: float | None, ending: str
) -> list[Any]:
    """The valid replies of each good episode, and of the reflection that led to it."""
    try:
        row = migrated("rollouts", dict(row), place)
        episodes = defaultdict(list)
        for turn in row["turns"]:
            episodes[int(turn["episode"])].append(turn)
        replies = [
            (_text(turn["prompt"]), _text(turn["response"]))
            for number, turns in episodes.items()
            if _good(row, number, turns, min_reward)
            for turn in turns
            if not (turn.get("invalid") or turn.get("cut"))
        ]
    except ConfigError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise _Unusable(f"it is not a whole rollout ({error!r})") from None
    if not all(prompt.endswith(ending) for prompt, _ in replies):
        raise _Unusable("its prompts were written with another chat template than this model's")
    return replies


def _good(row: Mapping[str, Any], number: int, turns: list[Any], least: float | None) -> bool:
    if least is None:
        return number < len(row["successes"]) and bool(row["successes"][number])
    return math.fsum(float(turn["reward"]) for turn in turns) >= least - 1e-9


def _of_chat(row: Mapping[str, Any]) -> list[Any]:
    """Each of the assistant's messages; or, given a prompt and a completion, the completion's."""
    whole = next((row[name] for name in _CHATS if row.get(name)), None)
    reply = next((row[name] for name in _REPLIES if row.get(name) is not None), None)
    if whole:
        said = _messages(whole, None)
    elif row.get("prompt") and reply is not None:
        said = [(message, False) for message, _ in _messages(row["prompt"], "user")]
        said += _messages(reply, "assistant")
    else:
        raise _Unusable(f"it needs `messages`, or `prompt` and `completion`, and has {list(row)}")
    chat = [message for message, _ in said]
    first = next((n for n, message in enumerate(chat) if message.role == "user"), len(chat))
    replies = [
        (merged(chat[:n], "\n\n"), message.content)
        for n, (message, taught) in enumerate(said)
        if taught and n > first and message.content.strip()
    ]
    if not replies:
        raise _Unusable("it has no reply of the assistant's to a message of the user's")
    return replies


def _messages(given: Any, role: Any) -> list[tuple[Message, bool]]:
    """Each, and whether it is to be taught."""
    if isinstance(given, list):
        return [_message(entry) for entry in given]
    if role is None:
        raise _Unusable("its chat must be a list of messages")
    return [(Message(role, _text(given)), role == "assistant")]


def _message(entry: Any) -> tuple[Message, bool]:
    if not isinstance(entry, dict):
        raise _Unusable("a message must have a `role` and a `content`")
    named = entry.get("role") or entry.get("from")
    if not (role := _ROLES.get(str(named).strip().lower())):
        raise _Unusable(f"the role {named!r:.50} is none of system, user, assistant and tool")
    content = entry.get("content", entry.get("value"))
    if entry.get("tool_calls"):
        raise _Unusable("it has `tool_calls`; write each call as text, in the message's content")
    if isinstance(content, list):
        content = "".join(_text(p.get("text") if isinstance(p, dict) else p) for p in content)
    taught = role == "assistant" and str(entry.get("weight")) not in ("0", "0.0")
    return Message(role, _text(content)), taught


def _text(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise _Unusable(f"a message's content must be text, not {value!r:.50}")
    return str(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
