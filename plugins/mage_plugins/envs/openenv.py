"""Any OpenEnv server, over its WebSocket protocol."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.request import urlopen

from mage_pl import (
    Chance,
    ConfigError,
    Environment,
    Observation,
    Outcome,
    Play,
    RunError,
    Task,
    require_positive,
    require_range,
)
from mage_pl.support import import_extra, unknown, without_markdown

_BOOKKEEPING = "metadata", "reward", "done"
_LEGAL = "legal_actions"


class _Full(RunError):
    """The server has as many sessions as it admits."""


@dataclass(kw_only=True)
class OpenEnv(Environment):
    """Any OpenEnv server. Each episode has a connection of its own.

    Args:
        url: The server's address.
        description: The rules in words, for the prompt.
        action: The field that a move fills. Null takes the only one that is required; with
            several, a move is a JSON object.
        show: The observation's fields that the agent reads; null for all but `metadata`.
        reset: Keywords for `reset`, beside the `seed`.
        max_in_play: The sessions that each rank may hold. A server admits 1 unless it is told more.
        success_above: An episode counts as won if it ends, and pays more than this in all.
        forfeit: The reward for running out of turns; null to estimate one.
        max_turns: Replies in an episode.
        reward_scale: Training multiplies rewards by this.
        timeout: Seconds that a step may take, or the wait for a free session.
    """

    notes = ("won", "lost")
    takes_any_reply = forfeit_unknown = True
    reaches_out = ("url",)

    url: str = ""
    description: str = ""
    action: str | None = None
    show: list[str] | None = None
    reset: dict[str, Any] = field(default_factory=dict)
    max_in_play: int = 1
    success_above: float = 0.0
    forfeit: float | None = None
    max_turns: int = 20
    reward_scale: float = 1.0
    timeout: float = 120.0

    def __post_init__(self) -> None:
        require_positive(self, "max_in_play", "max_turns", "reward_scale", "timeout")
        require_range(self, "forfeit", low=-math.inf)

    def prepare(self) -> None:
        import_extra("websockets.sync.client", "openenv")
        shown = self._schemas["observation"].get("properties", {})
        for names, known in (([self.action], self._fields), (self.show or (), shown)):
            for name in filter(None, names):
                if name not in known:
                    raise ConfigError(f"the OpenEnv server has an {unknown('field', name, known)}")

    def rules(self, task: Task) -> str:
        text = self.description.strip() or "Earn as much reward as you can."
        if self._field is None:
            return f"{text}\nA move is a JSON object with these fields: {json.dumps(self._fields)}"
        about = self._fields[self._field].get("description")
        return f"{text}\nA move is its {self._field}" + (f": {about}" if about else ".")

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        with self._session(start.seed() % 2**31) as (socket, state):
            reward, total, fault = 0.0, 0.0, ""
            for _ in range(self.max_turns):
                seen = state["observation"]
                text = fault or (f"Reward: {reward:g}\n" if reward else "") + self._text(seen)
                reply = yield Observation(
                    text, self._legal(seen), self._text(seen), reward, bool(fault), self.forfeit
                )
                try:
                    state, fault = self._send(socket, "step", self._move(reply)), ""
                except ValueError as error:
                    reward, fault = 0.0, f"That move was refused: {error}"
                    continue
                total += (reward := float(state.get("reward") or 0.0))
                if state["done"]:
                    break
        note = "won" if state["done"] and total > self.success_above else "lost"
        text = f"{self._text(state['observation'])}\nYou {note}. Total reward: {total:g}"
        reward += 0.0 if state["done"] else self.forfeit or 0.0
        return Outcome(text, reward, note == "won", note, bool(fault), ran_out=not state["done"])

    @contextmanager
    def _session(self, seed: int) -> Iterator[tuple[Any, Any]]:
        """A session that was just closed, or another rank's, may still hold the place."""
        import tenacity as retry

        client = import_extra("websockets.sync.client", "openenv")
        address = re.sub("^http", "ws", self.url.rstrip("/")) + "/ws"
        for attempt in retry.Retrying(
            retry=retry.retry_if_exception_type(_Full),
            wait=retry.wait_exponential(0.01, max=0.5),
            stop=retry.stop_after_delay(0.8 * self.timeout),
            reraise=True,
        ):
            with attempt, ExitStack() as trying:
                socket = trying.enter_context(client.connect(address, max_size=None))
                state = self._send(socket, "reset", {"seed": seed} | self.reset)
                held = trying.pop_all()
        with held:
            yield socket, state

    def _send(self, socket: Any, kind: str, data: Mapping[str, Any]) -> Any:
        """Raises `ValueError` for a move that the server refuses."""
        with suppress(import_extra("websockets", "openenv").ConnectionClosed):  # it has said why
            socket.send(json.dumps({"type": kind, "data": data}))
        answer = json.loads(socket.recv(self.timeout))
        if answer["type"] != "error":
            return answer["data"]
        code, message = answer["data"].get("code"), str(answer["data"].get("message"))[:500]
        if code == "CAPACITY_REACHED":
            raise _Full(f"{message} Lower data.env.max_in_play, or have the server admit more")
        if kind == "step" and code in ("VALIDATION_ERROR", "EXECUTION_ERROR"):
            raise ValueError(message)
        raise RunError(f"the OpenEnv server failed at `{kind}`: {message}")

    def _move(self, reply: str) -> dict[str, Any]:
        if not reply:
            raise ValueError("it is empty")
        if self._field and self._fields[self._field].get("type") == "string":
            return {self._field: reply}
        try:
            value = json.loads(without_markdown(reply))
        except (ValueError, RecursionError):
            value = reply
        if not (self._field or isinstance(value, dict)):
            raise ValueError("it is no JSON object")
        return {self._field: value} if self._field else dict(value)

    def _legal(self, seen: Mapping[str, Any]) -> tuple[str, ...]:
        listed = self._field and (seen.get(_LEGAL) or self._fields[self._field].get("enum"))
        return tuple(dict.fromkeys(map(_words, listed or ())))

    def _text(self, seen: Mapping[str, Any]) -> str:
        names = self.show or [name for name in seen if name not in (*_BOOKKEEPING, _LEGAL)]
        if len(names) == 1:
            return _words(seen.get(names[0]))
        return "\n".join(f"{n}: {_words(seen[n])}" for n in names if seen.get(n) is not None)

    @cached_property
    def _field(self) -> str | None:
        needed = self._schemas["action"].get("required") or list(self._fields)
        return self.action or (needed[0] if len(needed) == 1 else None)

    @cached_property
    def _fields(self) -> dict[str, Any]:
        schema = self._schemas["action"]
        return {
            name: schema.get("$defs", {}).get(kind.get("$ref", "").rpartition("/")[2], {}) | kind
            for name, kind in schema.get("properties", {}).items()
            if name != "metadata"
        }

    @cached_property
    def _schemas(self) -> dict[str, Any]:
        if not re.match("(http|ws)s?://", self.url):
            raise ConfigError("data.env.url must be an OpenEnv server's, as http://localhost:8000")
        try:
            address = re.sub("^ws", "http", self.url.rstrip("/")) + "/schema"
            with urlopen(address, timeout=self.timeout) as response:
                schemas = json.load(response)
            return {name: dict(schemas[name]) for name in ("action", "observation")}
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ConfigError(f"no OpenEnv server answers at data.env.url: {error}") from None


def _words(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
