"""Generated word problems of many steps, with worked solutions for hints."""

import random
import re
from dataclasses import dataclass

from mage_pl import Chance, Environment, Observation, Outcome, Play, Seen, Split, Task
from mage_pl.support import derive
from mage_plugins.envs.shared.grids import require_span
from mage_plugins.envs.shared.hints import steps_given
from mage_plugins.envs.shared.levels import split_of

_AMOUNTS = range(1, 10)
_NUMBER = re.compile(r"(?<![\d.])-?\d+(?:[.,]\d+)*")
_GAINS = ("finds", "wins", "earns", "gets", "receives", "collects", "gains", "gathers")
_LOSSES = ("loses", "spends", "pays", "drops", "sends", "wastes", "dumps", "burns")
Event = tuple[str, int]  # a verb and its amount


@dataclass(kw_only=True)
class StorySums(Environment):
    """How many coins are left after a list of gains and losses? A right answer pays 1.

    The answer is the reply's last number. A hint is the first share of the working, in whole
    lines, and never the last line.

    Args:
        events: The least and the most in a problem, up to 9. No verb or amount comes twice.
        scrambled: Each task draws anew which verbs add coins. A warm start on such tasks teaches
            the form of the working and its arithmetic, and leaves the signs to chance.
    """

    max_turns = 1
    notes = ("right", "wrong")
    takes_any_reply = True
    gives_hints = True
    events: tuple[int, int] = (8, 8)
    scrambled: bool = False

    def __post_init__(self) -> None:
        require_span(self, "events", 1, len(_AMOUNTS))

    def rules(self, task: Task) -> str:
        return ""

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        coins, events = self._story(task.split, start.seed())
        working = self._working(task, coins, events)
        lines = working[: steps_given(len(working), task.hint)]
        hint = "\n".join(["\nHint:", *lines]) if lines else ""
        told = ", ".join(f"{verb} {amount}" for verb, amount in events)
        problem = f"Ann has {coins} coins. She {told}. How many now?"
        reply = yield Observation(problem + hint, forfeit=0.0, hint=hint)
        if not (numbers := _NUMBER.findall(reply)):
            return Outcome("You gave no number.", 0.0, False, "wrong", invalid=True)
        right = numbers[-1] == working[-1].rpartition("=")[2]
        note = "right" if right else "wrong"
        return Outcome(f"Your answer is {note}.", float(right), right, note)

    def expert(self, task: Task, seen: Seen) -> str:
        """The working, from where the hint ends."""
        problem, _, hint = seen[-1][0].text.partition("?")
        (_, coins), *events = [(verb, int(n)) for verb, n in re.findall(r"(\w+) (\d+)", problem)]
        return "\n".join(self._working(task, coins, events)[hint.count("=") :])

    def _story(self, split: Split, seed: int) -> tuple[int, list[Event]]:
        """The same events in another order are of the same split. Totals stay within 0 to 99."""
        draws = random.Random(seed)
        count = draws.randint(*self.events)
        while True:
            coins = draws.randrange(sum(_AMOUNTS), 100 - sum(_AMOUNTS))
            verbs, amounts = draws.sample(_GAINS + _LOSSES, count), draws.sample(_AMOUNTS, count)
            events = list(zip(verbs, amounts, strict=True))
            if split_of(coins, *sorted(f"{verb} {amount}" for verb, amount in events)) == split:
                return coins, events

    def _working(self, task: Task, coins: int, events: list[Event]) -> list[str]:
        lines = []
        for verb, amount in events:
            adds = derive(task.seed, verb) % 2 if self.scrambled else verb in _GAINS
            change = amount if adds else -amount
            lines.append(f"She {verb} {amount}: {coins}{change:+}={coins + change}")
            coins += change
        return lines
