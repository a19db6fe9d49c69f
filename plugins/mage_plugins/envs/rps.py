"""ORBIT's rock, paper, scissors."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mage_pl import Chance, Environment, Observation, Outcome, Play, Task, require_range
from mage_pl.support import derive

_THROWS = ("rock", "paper", "scissors")
_RESULTS = ("draw", "win", "lose")  # by how far our throw comes after theirs


@dataclass(kw_only=True)
class RockPaperScissors(Environment):
    """Rock, paper, scissors against a hidden bias. Winning most rounds pays 1.

    Args:
        max_turns: The rounds of an episode.
    """

    notes = ("won", "lost")
    takes_any_reply = True
    max_turns: int = 5

    def __post_init__(self) -> None:
        require_range(self, "max_turns", low=1)

    def rules(self, task: Task) -> str:
        return (
            "Throw rock, paper or scissors. Your opponent throws at random, with hidden chances "
            f"that never change. Win {self.max_turns // 2 + 1} of the {self.max_turns} rounds."
        )

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        throws = random.Random(luck.seed()).choices(range(3), chances(task), k=self.max_turns)
        text, wins, invalid = "Throw.", 0, False
        for number, theirs in enumerate(throws, 1):
            anchor = f"round {number}, {wins} won"
            reply = yield Observation(text, _THROWS, anchor, invalid=invalid, forfeit=0.0)
            if invalid := reply not in _THROWS:
                text = "With no throw you lose."
                continue
            ours = _THROWS.index(reply)
            text, wins = _shown(ours, theirs), wins + ((ours - theirs) % 3 == 1)
        won = 2 * wins > self.max_turns
        note = "won" if won else "lost"
        return Outcome(f"{text}\nYou {note} the episode.", float(won), won, note, invalid)

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str:
        """Beat the throw that the results have shown most often."""
        lines = Counter(each.text.partition("\n")[0] for episode in seen for each in episode)
        usual = max(range(3), key=lambda theirs: sum(lines[_shown(n, theirs)] for n in range(3)))
        return _THROWS[(usual + 1) % 3]


def chances(task: Task) -> list[float]:
    """The opponent's chances of rock, paper and scissors."""
    draws = random.Random(derive(task.seed, "bias"))
    favourite = 0.4 + 0.6 * draws.betavariate(2, 2)
    second = (1 - favourite) * draws.random()
    return draws.sample([favourite, second, 1 - favourite - second], 3)


def _shown(ours: int, theirs: int) -> str:
    return f"With {_THROWS[ours]} you {_RESULTS[(ours - theirs) % 3]}."
