"""Generated sums of many terms, with worked solutions for hints."""

import math
import random
import re
from dataclasses import dataclass
from itertools import accumulate

from mage_pl import Chance, Environment, Observation, Outcome, Play, Seen, Split, Task
from mage_plugins.envs.shared.grids import require_span
from mage_plugins.envs.shared.levels import split_of

_DIGITS = range(1, 10)
_NUMBER = re.compile(r"(?<![\d.])-?\d+(?:[.,]\d+)*")


@dataclass(kw_only=True)
class LongSums(Environment):
    """Add different digits to a number of two digits. A right answer pays 1.

    The answer is the reply's last number. A hint is the first share of the working, in whole
    lines, and never the last line.

    Args:
        additions: The least and the most in a problem, up to 7. With more, totals would hardly
            depend on the terms.
    """

    max_turns = 1
    notes = ("right", "wrong")
    takes_any_reply = True
    gives_hints = True
    additions: tuple[int, int] = (7, 7)

    def __post_init__(self) -> None:
        require_span(self, "additions", 1, 7)

    def rules(self, task: Task) -> str:
        return ""

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        terms = self._terms(task.split, start.seed())
        lines = _working(terms)[:-1][: math.floor(task.hint * (len(terms) - 1) + 1e-9)]
        hint = "\n".join(["\nHint:", *lines]) if lines else ""
        problem = f"What is {'+'.join(map(str, terms))}?"
        reply = yield Observation(problem + hint, forfeit=0.0, hint=hint)
        if not (numbers := _NUMBER.findall(reply)):
            return Outcome("You gave no number.", 0.0, False, "wrong", invalid=True)
        right = numbers[-1] == str(sum(terms))
        note = "right" if right else "wrong"
        return Outcome(f"Your answer is {note}.", float(right), right, note)

    def expert(self, task: Task, seen: Seen) -> str:
        """The working, from where the hint ends."""
        problem, _, hint = seen[-1][0].text.partition("?")
        lines = _working([int(term) for term in re.findall(r"\d+", problem)])
        return "\n".join(lines[hint.count("=") :])

    def _terms(self, split: Split, seed: int) -> list[int]:
        """The same terms in another order are of the same split."""
        draws = random.Random(seed)
        additions = draws.randint(*self.additions)
        while True:
            first, added = draws.randrange(10, 100), draws.sample(_DIGITS, additions)
            if split_of(first, *sorted(added)) == split:
                return [first, *added]


def _working(terms: list[int]) -> list[str]:
    return [
        f"{total}+{term}={total + term}"
        for total, term in zip(accumulate(terms), terms[1:], strict=False)
    ]
