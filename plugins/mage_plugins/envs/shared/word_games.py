"""What Hangman and Wordle share: a hidden word, from a list that is divided among the splits."""

import logging
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from mage_pl import Chance, ConfigError, Environment, Outcome, Split, Task, require_range
from mage_pl.support import read_text, user_path
from mage_plugins.envs.shared.levels import split_of
from mage_plugins.envs.shared.splits import warn_if_named_for_tests

log = logging.getLogger(__name__)
_OUR_WORDS = Path(__file__).with_name("words.txt")

OPENING = "Guess."
WON = Outcome("You won.", 1.0, True, "won")
UNREADABLE = Outcome("That cannot be read. You lost.", 0.0, False, "lost", invalid=True)


@dataclass(kw_only=True)
class WordGame(Environment):
    notes = ("won", "lost")
    takes_any_reply = True
    path: str | None = None
    letters: int
    max_turns: int = 10

    def __post_init__(self) -> None:
        require_range(self, "letters", low=2, high=30)
        require_range(self, "max_turns", low=1)
        self._file = _OUR_WORDS if self.path is None else user_path(self.path)

    def prepare(self) -> None:
        self.words()

    def size(self, split: Split) -> int:
        return len(self.words(split))

    def words(self, split: Split | None = None) -> tuple[str, ...]:
        """The words of one split, or of all."""
        return _words(self._file, self.letters, split)

    def secrets(self, task: Task, start: Chance) -> Sequence[str]:
        """The word, unless it is one like "you", which every task's text holds."""
        word, any_task = self.words(task.split)[task.index], Task(self, 0)
        return () if word in f"{self.rules(any_task)} {OPENING}".lower() else (word,)


def read_letters(reply: str) -> str:
    """A reply in lower case, or "" unless it is one run of letters."""
    letters = unicodedata.normalize("NFC", reply.strip(" \t\r\n*_`\"'.!").lower())
    return letters if letters.isalpha() else ""


@lru_cache(32)
def _words(file: Path, letters: int, split: Split | None) -> tuple[str, ...]:
    if split is not None:
        return tuple(word for word in _words(file, letters, None) if split_of(word) == split)
    if not file.is_file():
        raise ConfigError(
            f"there is no file {file}; `path` must name a list with one word a line, "
            "such as en-basic from NLTK's `words` corpus, or be null for the built-in list"
        )
    warn_if_named_for_tests(file)
    lines = unicodedata.normalize("NFC", read_text(file).lower()).split("\n")
    entries = [(n, e) for n, line in enumerate(lines, 1) for e in line.partition("#")[0].split()]
    if odd := [(number, entry) for number, entry in entries if not entry.isalpha()]:
        message = "%s: %d entries are left out for holding more than letters, first line %d: %r"
        log.warning(message, file, len(odd), *odd[0])
    words = {entry for _, entry in entries if len(entry) == letters and entry.isalpha()}
    if not words:
        raise ConfigError(f"{file} has no word of {letters} letters; change `letters` or `path`")
    return tuple(sorted(words))
