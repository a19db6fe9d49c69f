"""ORBIT's Wordle."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mage_pl import Chance, Observation, Outcome, Play, Task
from mage_plugins.envs.shared.word_games import OPENING, UNREADABLE, WON, WordGame, read_letters

_ANSWER = re.compile(r"(\w+): (.*)")


@dataclass(kw_only=True)
class Wordle(WordGame):
    """Wordle: find the hidden word, which pays 1, from the marks on each guess.

    Args:
        path: A file of words, one a line; null for the built-in list.
        letters: Only words of this length are used.
        max_turns: Guesses in an episode.
    """

    letters: int = 5

    def rules(self, task: Task) -> str:
        return (
            f"Wordle. A hidden word has {self.letters} letters, and is the same in every episode. "
            f"Each turn, guess any {self.letters} letters. Each is marked G if it is in its place, "
            "Y if it is elsewhere in the word, and otherwise X. An unreadable guess loses. "
            f"You have {self.max_turns} turns."
        )

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        word, text, invalid = self.words(task.split)[task.index], OPENING, False
        history = text
        for _ in range(self.max_turns):
            reply = yield Observation(text, self.words(), history, invalid=invalid, forfeit=0.0)
            guess = read_letters(reply)
            if not guess or guess == word:
                return WON if guess else UNREADABLE
            if invalid := len(guess) != self.letters:
                text = f"A guess has {self.letters} letters."
            else:
                text = f"{guess}: {marks(guess, word)}"
                history += f"\n{text}"
        return Outcome(f"{text}\nYou ran out of turns.", 0.0, False, "lost", invalid)

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str:
        """Of the listed words that fit all marks so far, one with the most different letters."""
        answers = [found for e in seen for each in e if (found := _ANSWER.match(each.text))]
        words = (w for w in self.words() if all(marks(a[1], w) == a[2] for a in answers))
        return max(words, key=lambda word: len(set(word)))


def marks(guess: str, word: str) -> str:
    """Greens first; then yellows from the left, while the word has that letter to spare."""
    marked = ["G" if ours == theirs else "X" for ours, theirs in zip(guess, word, strict=True)]
    spare = [letter for letter, mark in zip(word, marked, strict=True) if mark == "X"]
    for place, letter in enumerate(guess):
        if marked[place] == "X" and letter in spare:
            spare.remove(letter)
            marked[place] = "Y"
    return " ".join(marked)
