"""ORBIT's Hangman."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase

from mage_pl import Chance, Observation, Outcome, Play, Task
from mage_plugins.envs.shared.word_games import OPENING, UNREADABLE, WON, WordGame, read_letters

_ANSWER = re.compile(r"(\w+): (?:yes|no)\. (.*)")


@dataclass(kw_only=True)
class Hangman(WordGame):
    """Hangman: guess letters, and then the hidden word, which pays 1.

    Args:
        path: A file of words, one a line; null for the built-in list.
        letters: Only words of this length are used.
        max_turns: Guesses in an episode.
    """

    letters: int = 3

    def rules(self, task: Task) -> str:
        return (
            f"Hangman. A hidden word has {self.letters} letters, and is the same in every episode. "
            "Each turn, guess a letter to see where it stands, or guess the word. Only guessing "
            f"the word wins, and an unreadable guess loses. You have {self.max_turns} turns."
        )

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        word, text, invalid = self.words(task.split)[task.index], OPENING, False
        tried: set[str] = set()
        for _ in range(self.max_turns):
            anchor = f"{_pattern(word, tried)}, tried {' '.join(sorted(tried))}"
            reply = yield Observation(text, self._actions, anchor, invalid=invalid, forfeit=0.0)
            guess = read_letters(reply)
            if not guess or guess == word:
                return WON if guess else UNREADABLE
            if invalid := len(guess) not in (1, self.letters):
                text = f"Guess one letter, or a word of {self.letters}."
            else:
                tried.add(guess)
                text = f"{guess}: {'yes' if guess in word else 'no'}. {_pattern(word, tried)}"
        return Outcome(f"{text}\nYou ran out of turns.", 0.0, False, "lost", invalid)

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str:
        """The letter that best divides the listed words that still fit, or the last of them."""
        words = list(self.words())
        for episode in seen:
            tried: set[str] = set()
            for answer in filter(None, (_ANSWER.match(each.text) for each in episode)):
                tried.add(answer[1])
                words = [w for w in words if w not in tried and _pattern(w, tried) == answer[2]]
        if len(words) <= 2:
            return words[0]
        letters = sorted(set("".join(words)))
        return min(letters, key=lambda c: max(Counter(_pattern(w, {c}) for w in words).values()))

    @cached_property
    def _actions(self) -> tuple[str, ...]:
        return (*sorted(set(ascii_lowercase).union(*self.words())), *self.words())


def _pattern(word: str, tried: Collection[str]) -> str:
    return " ".join(letter if letter in tried else "_" for letter in word)
