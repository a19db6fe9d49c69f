"""Lets `mage try` and `mage check` see what an environment shows while the usual loop plays it."""

from contextlib import closing
from copy import copy
from dataclasses import replace
from typing import Any, cast

from mage_pl.core.chance import Chance
from mage_pl.core.contracts import started
from mage_pl.core.environment import Environment, Observation, Outcome, Play, Task


class Recorder:
    """Stands in for one task's environment, which never notices.

    Attributes:
        recorded: The environment itself.
        task: The task to play in place of the original.
        playing: The task of the latest episode, which in a pack is not the first's.
        seen: For each episode so far, what the agent was shown.
        starts: For each episode, its `start` before any draw.
    """

    def __init__(self, task: Task) -> None:
        self.recorded, self.playing = task.env, task
        self.task = replace(task, env=cast(Environment, self))
        self.seen: list[list[Observation | Outcome]] = []
        self.starts: list[Chance] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.recorded, name)

    def rules(self, task: Task) -> str:
        return self.recorded.rules(replace(task, env=self.recorded))

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        self.seen.append([])
        self.starts.append(copy(start))
        self.playing = replace(task, env=self.recorded)
        with closing(started(self.playing, start, luck)) as game:
            action: Any = None
            while True:
                try:
                    seen = game.send(action)
                except StopIteration as end:
                    self.note(end.value, Outcome)
                    return cast(Outcome, end.value)
                self.note(seen, Observation)
                action = yield seen

    def note(self, seen: Any, expected: type) -> None:
        if not getattr(seen, "for_opponent", False):
            self.seen[-1].append(seen)
