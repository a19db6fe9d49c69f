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
from mage_pl.core.messages import Message
from mage_pl.core.tools import Tool
from mage_pl.core.trajectory import Reply, Turn
from mage_pl.files.limits import MAX_TABLE_BYTES
from mage_pl.files.migrations import migrated
from mage_pl.files.text import read_text, user_path
from mage_pl.rollout import thoughts
from mage_pl.rollout.chat import Chat
from mage_pl.rollout.chat_rows import Unusable, replies_of, text_of, tools_of
from mage_pl.rollout.chat_template import ChatTemplate

log = logging.getLogger(__name__)
_KEY = "model.warm_start.demonstrations"
_SUFFIXES = ".jsonl", ".ndjson", ".json"
_CONTENT = re.compile(r"\S")


@dataclass(frozen=True)
class Demonstration:
    """Replies, each with its prompt: messages, or the text that a chat template made of them."""

    place: str
    replies: list[tuple[tuple[Message, ...] | str, Message]]
    tools: tuple[Tool, ...] | None = None

    def turns(self, chat: Chat, offered: Sequence[Tool] = ()) -> list[Turn]:
        """A chat with no list of tools, not even an empty one, has those that are `offered`."""
        turns = []
        for asked, said in self.replies:
            text, prompt = chat.encode(asked, offered if self.tools is None else self.tools)
            if said.call:
                ids = chat.call_ids(text, said.content, said.call)
            else:
                ids = chat.example_ids(thoughts.continuing(text, said.content))
            reply = Reply(said.content, "", prompt, ids, (0.0,) * len(ids))
            turns.append(Turn(0, "act", "", reply))
        return turns


def read(name: str, min_reward: float | None, template: ChatTemplate) -> list[Demonstration]:
    """A few rows that cannot be used are left out, with a warning."""
    found, faults, rollouts = [], [], 0
    for place, row in (row for path in _files(name) for row in _rows(path)):
        try:
            if "turns" in row and "version" in row:
                replies = _of_rollout(place, row, min_reward, template.ending)
                rollouts += 1
            else:
                replies = replies_of(row)
            tools = None if row.get("tools") in (None, "") else tools_of(row["tools"])
            found += [Demonstration(place, replies, tools)] if replies else []
        except Unusable as fault:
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
    shown: Sequence[Demonstration],
    chat: Chat,
    context: float,
    seed: int,
    tools: Sequence[Tool] = (),
) -> Iterator[list[Turn]]:
    """The turns of each, in a new order on every pass. One that is too long is left out."""
    too_long: set[int] = set()
    for epoch in count():
        shuffle = random.Random(derive(seed, "demonstrations", epoch)).sample
        for number in shuffle(range(len(shown)), len(shown)):
            turns = shown[number].turns(chat, tools)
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
            (text_of(turn["prompt"]), Message("assistant", text_of(turn["response"])))
            for number, turns in episodes.items()
            if _good(row, number, turns, min_reward)
            for turn in turns
            if not (turn.get("invalid") or turn.get("cut"))
        ]
    except ConfigError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise Unusable(f"it is not a whole rollout ({error!r})") from None
    if not all(prompt.endswith(ending) for prompt, _ in replies):
        raise Unusable("its prompts were written with another chat template than this model's")
    return replies


def _good(row: Mapping[str, Any], number: int, turns: list[Any], least: float | None) -> bool:
    if least is None:
        return number < len(row["successes"]) and bool(row["successes"][number])
    return math.fsum(float(turn["reward"]) for turn in turns) >= least - 1e-9
