"""Small plugins for tests."""

import threading
from dataclasses import dataclass, field

from mage_pl import Curriculum, Environment, Observation, Outcome
from mage_plugins.populations.pool import Pool


@dataclass
class Doors(Environment):
    """One of two doors pays. Only memory can beat a coin."""

    notes = ("left", "right")

    def rules(self, task):
        return "Pick."

    def play(self, task, start, luck):
        prize = start.choice(self.notes)
        door = yield Observation("?", self.notes)
        return Outcome(f"It was {prize}", float(door == prize), door == prize, prize)


@dataclass
class Corridor(Environment):
    """Takes any text. Each step pays 1, and the last wins."""

    length: int = 2
    max_turns: int = 5

    def rules(self, task):
        return "Walk."

    def play(self, task, start, luck):
        for step in range(self.length):
            yield Observation(f"at {step}", reward=float(step > 0))
        return Outcome("out", 1.0, True)


@dataclass
class Flaky(Environment):
    """Crashes or hangs in a share of its episodes, and counts those it opened and closed."""

    share: float = 0.3
    timeout: float | None = None
    opened: list[int] = field(default_factory=list)
    closed: list[int] = field(default_factory=list)

    def __post_init__(self):
        self.release = threading.Event()

    def rules(self, task):
        return "Try."

    def play(self, task, start, luck):
        self.opened.append(1)
        try:
            yield Observation("?", ("a", "b"))
            if luck.choice((True, False), (self.share, 1 - self.share)):
                if self.timeout is None:
                    raise OSError("the engine died")
                self.release.wait()
            return Outcome("done", 1.0, True)
        finally:
            self.closed.append(1)


@dataclass
class Alternate(Curriculum):
    """Picks the seat from all rewards so far, so that any lost state changes what is played."""

    def __post_init__(self):
        self.total = 0.0

    def choose(self, draw, step):
        while (task := draw()).seat != int(self.total / 5) % 2:
            pass
        return task

    def update(self, groups):
        self.total += 5 + sum(e.reward for g in groups for m in g.members for e in m.episodes)

    def state_dict(self):
        return {"total": self.total}

    def load_state_dict(self, state):
        self.total = state["total"]


@dataclass
class Rotating(Pool):
    """Trains against each opponent in turn, by a count that it keeps itself."""

    def __post_init__(self):
        self.steps = 0

    def members(self, split):
        return (
            [self.opponents[self.steps % len(self.opponents)]]
            if split == "train"
            else self.opponents
        )

    def update(self, groups):
        self.steps += 1

    def state_dict(self):
        return {"steps": self.steps}

    def load_state_dict(self, state):
        self.steps = state["steps"]


ENTRY_POINTS = """
[mage_pl.environments]
doors = toys:Doors
corridor = toys:Corridor
flaky = toys:Flaky
[mage_pl.curricula]
alternate = toys:Alternate
[mage_pl.populations]
rotating = toys:Rotating
"""
