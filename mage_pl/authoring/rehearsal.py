"""Plays meta-episodes with no model, so that the checks can watch them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import fields
from typing import Any

from mage_pl.authoring.faults import Fault, brief, require, require_finite
from mage_pl.core.chance import Chance
from mage_pl.core.contracts import flaw
from mage_pl.core.environment import Observation, Outcome, Task
from mage_pl.core.plugins import Memory
from mage_pl.core.settings import RolloutSettings
from mage_pl.core.trajectory import Episode, Memo, MetaEpisode, Reply
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.participant import Ask
from mage_pl.rollout.recorder import Recorder
from mage_pl.rollout.scheduler import capacity


class Forgetful(Memory):
    def recall(self, episodes: Sequence[Episode]) -> list[Memo]:
        return []


class Rehearsal(Recorder):
    """One meta-episode. `record` lists all that it showed, for comparing with another."""

    def __init__(self, task: Task, policy: "Policy | None" = None, member: int = 0) -> None:
        super().__init__(task)
        self.original, self.policy, self.member = task, policy or at_random, member
        self.record: list[Any] = []
        self.prompts: list[str] = []
        self.meta = MetaEpisode(task)

    def rules(self, task: Task) -> str:
        text = super().rules(task)
        require(isinstance(text, str), f"`rules` gave {brief(text)}", "Return a string.")
        self.record.append(text)
        return text

    def note(self, seen: Any, expected: type) -> None:
        _require_well_formed(seen, expected, self.notes)
        super().note(seen, expected)
        self.record.append([getattr(seen, field.name) for field in fields(seen)])

    def advice(self) -> str | None:
        action = self.original.env.expert(self.playing, self.seen)
        require(
            action is None or isinstance(action, str),
            f"`expert` gave {brief(action)}",
            "Return the action as text, as the agent would write it.",
        )
        return action


Policy = Callable[[Ask, Rehearsal], str]


def at_random(ask: Ask, rehearsal: Rehearsal) -> str:
    """A listed action. Where none is listed, the expert's as often as not."""
    chance = Chance(ask.seed)
    if ask.kind == "act" and not ask.legal and not ask.speaker and chance.choice((True, False)):
        return rehearsal.advice() or "0"
    return guess(ask)


def expertly(ask: Ask, rehearsal: Rehearsal) -> str:
    return (ask.kind == "act" and not ask.speaker and rehearsal.advice()) or guess(ask)


def guess(ask: Ask) -> str:
    return Chance(ask.seed).choice(ask.legal or ("1", "2", "3"))


def perform(
    rehearsals: Sequence[Rehearsal], settings: RolloutSettings, memory: Memory | None = None
) -> list[list[Any]]:
    """Play them together, a turn of each in turn, and give their records."""
    room = min(capacity(rehearsal.original.env) for rehearsal in rehearsals)
    if len(rehearsals) > room:
        parts = (rehearsals[first : first + room] for first in range(0, len(rehearsals), room))
        return [record for part in parts for record in perform(part, settings, memory)]
    with ExitStack() as stack:
        waiting: list[tuple[Rehearsal, Any, Reply | None]] = []
        for rehearsal in rehearsals:
            match = Match(rehearsal.task, rehearsal.member, settings, memory or Forgetful())
            waiting.append((rehearsal, stack.enter_context(closing(match.play())), None))
        while waiting:
            rehearsal, playing, reply = waiting.pop(0)
            try:
                ask = playing.send(reply)
            except StopIteration as end:
                rehearsal.meta = end.value
                rehearsal.meta.task = rehearsal.original
                continue
            rehearsal.prompts.append(ask.prompt.text())
            waiting.append((rehearsal, playing, Reply(rehearsal.policy(ask, rehearsal))))
    return [rehearsal.record for rehearsal in rehearsals]


class Guesser:
    """An agent that answers at random, for either seat. A `steady` one takes the first action."""

    def __init__(self, steady: bool = False) -> None:
        self.steady = steady
        self._ready: list[tuple[int, Reply]] = []

    def submit(self, key: int, ask: Ask) -> None:
        self._ready.append((key, Reply(ask.legal[0] if self.steady and ask.legal else guess(ask))))

    def poll(self) -> list[tuple[int, Reply]]:
        ready, self._ready = self._ready, []
        return ready


def _require_well_formed(seen: Any, expected: type, notes: Sequence[str]) -> None:
    kind = expected.__name__
    if not issubclass(type(seen), expected):
        raise Fault(
            f"`play` {'yielded' if expected is Observation else 'returned'} {brief(seen)}",
            "Yield an Observation for each move, and return an Outcome on every path.",
        )
    if wrong := flaw(seen, expected):
        raise Fault(wrong, f"Give it the type that mage_pl.{kind} declares.")
    require_finite(seen.reward, f"{kind}.reward")
    if isinstance(seen, Outcome):
        require(seen.success in (0, 1), f"Outcome.success is {brief(seen.success)}", "Give a bool.")
        require(
            seen.note is None or seen.note in notes,
            f"Outcome.note is {brief(seen.note)}, which is not among {brief(notes)}",
            "List it in the environment's `notes`.",
        )
        for name, value in seen.metrics.items():
            require_finite(value, f"the metric '{name}'")
        return
    require_finite(seen.forfeit or 0, "Observation.forfeit")
    require(
        isinstance(seen.actions, tuple | list)
        and all(a and a == a.strip() for a in seen.actions)
        and len(set(seen.actions)) == len(seen.actions),
        f"Observation.actions is {brief(seen.actions)}",
        "List distinct strings, none empty or with spaces around it. `play` gets one of them back.",
    )
