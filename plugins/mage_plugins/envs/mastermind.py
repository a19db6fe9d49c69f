"""ORBIT's Mastermind."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations, product

from mage_pl import Chance, Environment, Observation, Outcome, Play, Task, require_range
from mage_plugins.envs.shared.word_games import UNREADABLE

_ANSWER = re.compile(r"([1-9 ]+): (.*)")
_NUMBERS = re.compile(r"[0-9\s,]*+")


@dataclass(kw_only=True)
class Mastermind(Environment):
    """Mastermind: find a code of distinct digits, which pays 1, from black and white pegs.

    Args:
        length: The digits in the code.
        digits: They run from 1 to this.
        max_turns: Guesses in an episode.
    """

    notes = ("won", "lost")
    takes_any_reply = True
    length: int = 3
    digits: int = 6
    max_turns: int = 3

    def __post_init__(self) -> None:
        require_range(self, "length", low=2, high=5)
        require_range(self, "digits", low=self.length, high=9)
        require_range(self, "max_turns", low=1)
        self._digits = "123456789"[: self.digits]

    def rules(self, task: Task) -> str:
        return (
            f"Mastermind. A hidden code has {self.length} different digits from 1 to "
            f"{self.digits}. Guess it; a guess may repeat digits, as in "
            f"{' '.join('1' * self.length)}. Black counts the digits in their place, and white "
            "those that belong elsewhere. An unreadable guess loses. "
            f"You have {self.max_turns} turns."
        )

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        code, guesses = self._code(start), _guesses(self._digits, self.length)
        text = history = "Guess."
        invalid = False
        for _ in range(self.max_turns):
            reply = yield Observation(text, guesses, history, invalid=invalid, forfeit=0.0)
            reply = reply.strip("()[]. ")
            given = re.findall("[0-9]", reply) if _NUMBERS.fullmatch(reply) else []
            if not given:
                return UNREADABLE
            if invalid := len(given) != self.length or not set(given) <= set(self._digits):
                text = f"A guess has {self.length} digits from 1 to {self.digits}."
            elif (guess := " ".join(given)) == code:
                return Outcome(f"{guess}: {pegs(guess, code)}\nYou won.", 1.0, True, "won")
            else:
                text = f"{guess}: {pegs(guess, code)}"
                history += f"\n{text}"
        return Outcome(f"{text}\nYou ran out of turns.", 0.0, False, "lost", invalid)

    def secrets(self, task: Task, start: Chance) -> Sequence[str]:
        return [self._code(start)]

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str:
        """A code that fits all pegs, the latest first; older ones may be from another code."""
        codes = _codes(self._digits, self.length)
        for each in reversed([each for episode in seen for each in episode]):
            if answer := _ANSWER.match(each.text):
                codes = tuple(c for c in codes if pegs(answer[1], c) == answer[2]) or codes
        return codes[0]

    def _code(self, start: Chance) -> str:
        return start.choice(_codes(self._digits, self.length))


def pegs(guess: str, code: str) -> str:
    """Each digit of the code gives at most one peg."""
    black = sum(a == b for a, b in zip(guess.split(), code.split(), strict=True))
    return f"{black} black, {sum(digit in guess for digit in code.split()) - black} white"


@lru_cache(8)
def _codes(digits: str, length: int) -> tuple[str, ...]:
    return tuple(map(" ".join, permutations(digits, length)))


@lru_cache(8)
def _guesses(digits: str, length: int) -> tuple[str, ...]:
    return tuple(map(" ".join, product(digits, repeat=length)))
