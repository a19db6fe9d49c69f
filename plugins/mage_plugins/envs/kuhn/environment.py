"""Kuhn poker, in words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from statistics import fmean
from typing import Literal

import pyspiel

from mage_pl import Ceilings, Observation, Opponent, Outcome, Player, Seen, Task
from mage_plugins.envs.kuhn import values as kuhn_values
from mage_plugins.envs.shared.spiel import SpielGame
from mage_plugins.players import CFR, KuhnTable

_CARDS = ("Jack", "Queen", "King")
_RULES = (
    "Kuhn poker. Each player antes a chip and gets a Jack, Queen or King. "
    "You check or bet one chip; facing a bet, you fold or call. The higher card wins."
)


@dataclass(kw_only=True)
class Kuhn(SpielGame):
    """Kuhn poker. Rewards are chips; the other card is seen at a showdown only.

    Args:
        note_of: A true note repeats the hand's `result`; or it names the `opponent`'s last move
            and any card that it showed, as in "Jack bets".
    """

    game = "kuhn_poker"
    notes = ("won", "lost")
    seats: tuple[int, ...] = (0, 1)
    max_turns: int = 6
    reward_scale: float = 5.0
    note_of: Literal["result", "opponent"] = "result"

    def rules(self, task: Task) -> str:
        return _RULES

    def true_note(self, seen: Seen) -> str:
        text, end = " ".join(each.text for each in seen[-1]), seen[-1][-1].text
        if self.note_of == "result" or not (moves := re.findall(r"They (\w+)", text)):
            return end
        shown = re.search(r"against the (\w+)", end)
        return f"{shown[1]} {moves[-1]}s" if shown else f"They {moves[-1]}"

    def ceilings(
        self, opponents: Sequence[Opponent], episodes: int, same_start: bool
    ) -> Ceilings | None:
        pool = [(table, o.weight) for o in opponents if (table := _as_table(o.player))]
        if len(pool) < len(opponents) or not kuhn_values.feasible(pool, episodes):
            return None
        # The agent knows its seat, so the best over both seats is the mean of the two bests.
        seats = [kuhn_values.exact_values(pool, seat, episodes) for seat in self.seats]
        values = {name: fmean(seat[name] for seat in seats) for name in seats[0]}
        best = values["same_deal" if same_start else "fresh_deals"]
        return Ceilings(values["no_memory"], best, values)

    def pure_opponents(self, seat: int) -> Sequence[Player]:
        """The other seat has two points at which it can move, so the table repeats them."""
        rules = [(jack, queen, king) for jack, queen, king in product((0.0, 1.0), repeat=3)]
        return [
            KuhnTable(open=bets, after_pass=bets, after_bet=calls, after_pass_bet=calls)
            for bets, calls in product(rules, rules)
        ]

    def value(self, seat: int) -> float:
        return 1 / 18 if seat else -1 / 18

    def _observe(self, state: pyspiel.State, seat: int) -> Observation:
        return _observation(tuple(state.history()), seat)

    def _outcome(self, state: pyspiel.State, seat: int) -> Outcome:
        return _end(tuple(state.history()), seat, state.player_return(seat))


@cache
def _observation(history: tuple[int, ...], seat: int) -> Observation:
    card, moves = _CARDS[history[seat]], history[2:]
    lines = [f"Your card: {card}"] if len(moves) < 2 else []
    lines += [f"They {_named(moves)[-1]}"] if moves else []
    # Stalling forfeits the ante, as folding does: else it would beat playing a bad card.
    anchor = " ".join([card, *_named(moves)])
    return Observation("\n".join(lines), _options(moves), anchor, forfeit=-1.0)


@cache
def _end(history: tuple[int, ...], seat: int, chips: float) -> Outcome:
    moves = history[2:]
    last, theirs = _named(moves)[-1], (len(moves) - 1) % 2 != seat
    note = "won" if chips > 0 else "lost"
    text = (f"They {last}. " if theirs else "") + f"You {note} {abs(chips):.0f}"
    text += "" if last == "fold" else f" against the {_CARDS[history[1 - seat]]}"
    return Outcome(text, chips, chips > 0, note)


def _as_table(player: Player) -> KuhnTable | None:
    if isinstance(player, CFR):
        return player.kuhn_table()
    return player if isinstance(player, KuhnTable) else None


def _options(moves: Sequence[int]) -> tuple[str, str]:
    return ("fold", "call") if any(moves) else ("check", "bet")


def _named(moves: Sequence[int]) -> list[str]:
    return [_options(moves[:i])[move] for i, move in enumerate(moves)]
