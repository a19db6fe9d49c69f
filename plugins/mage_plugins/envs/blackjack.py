"""ORBIT's Blackjack, in which the player picks which hidden card to take."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from mage_pl import Chance, Environment, Observation, Outcome, Play, Task, require_range

_VALUES = {"A": 1, **{str(n): n for n in range(2, 11)}, "J": 10, "Q": 10, "K": 10}
_HITS = {f"hit {place}": place for place in range(48)}
_BEST, _DEALER_LEAST = 21, 17


@dataclass(kw_only=True)
class Blackjack(Environment):
    """Blackjack with a deck whose order can be learnt. Beating the dealer pays 1.

    Args:
        max_turns: Actions in an episode. Winning takes one, to stand.
    """

    notes = ("won", "lost")
    takes_any_reply = True
    max_turns: int = 4

    def __post_init__(self) -> None:
        require_range(self, "max_turns", low=1)

    def rules(self, task: Task) -> str:
        return (
            "Blackjack. Faces count 10, and aces 1 or 11. The dealer's two cards make at least 17, "
            "and the dealer never draws. The other cards lie face down, numbered 0 to 47. Say "
            "'hit' and a number to take that card, 'hit' to take the first that is left, or "
            "'stand'. Win by standing above the dealer and at 21 or less. "
            f"You have {self.max_turns} turns."
        )

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        dealer, hand, deck = deal(start)
        free, news, stood, invalid = dict(_HITS), f"The dealer shows {dealer[0]}. ", False, False
        for _ in range(self.max_turns):
            anchor = f"{' '.join(hand)} against {dealer[0]}"
            text = f"{news}You hold {_held(hand)}."
            reply = yield Observation(text, _actions(free), anchor, forfeit=0.0)
            action = next(iter(free)) if reply == "hit" else reply
            if action not in free:
                stood, invalid = action == "stand", action != "stand"
                news = "That is no move. " if invalid else ""
                break
            hand.append(deck[place := free.pop(action)])
            news = f"Card {place} is {hand[-1]}. "
            if total(hand) > _BEST:
                break
        won = stood and total(hand) > total(dealer)
        note = "won" if won else "lost"
        late = "" if stood or invalid or total(hand) > _BEST else "You ran out of turns. "
        text = f"{news}You hold {_held(hand)}. {_dealers(dealer)} {late}You {note}."
        return Outcome(text, float(won), won, note, invalid)

    def secrets(self, task: Task, start: Chance) -> Sequence[str]:
        return [_dealers(deal(start)[0])]

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str:
        """Take known cards that beat the dealer; with none, turn up a new one."""
        alike = " ".join(each.text for e in seen if e[:1] == seen[-1][:1] for each in e)
        known = {int(place): card for place, card in re.findall(r"Card (\d+) is (\w+)", alike)}
        taken = re.findall(r"Card (\d+)", " ".join(each.text for each in seen[-1]))
        hand = re.findall(r"You hold (.*?) \(", seen[-1][-1].text)[0].split()
        dealer = max(map(int, re.findall(r"has [^(]*\((\d+)", alike)), default=_DEALER_LEAST + 1)
        spare = [place for place in known if str(place) not in taken]
        for count in range(min(self.max_turns - len(taken), 4)):
            for places in combinations(spare, count):
                if dealer < total([*hand, *(known[place] for place in places)]) <= _BEST:
                    return f"hit {places[0]}" if places else "stand"
        return next((hit for hit, place in _HITS.items() if place not in known), "stand")


def deal(start: Chance) -> tuple[list[str], list[str], list[str]]:
    """The dealer's cards, the player's, and the rest."""
    draws, cards = random.Random(start.seed()), [*_VALUES] * 4
    while True:
        draws.shuffle(cards)
        if total(cards[:2]) >= _DEALER_LEAST:
            return cards[:2], cards[2:4], cards[4:]


def total(hand: Sequence[str]) -> int:
    low = sum(_VALUES[card] for card in hand)
    return low + 10 if "A" in hand and low + 10 <= _BEST else low


def _actions(free: dict[str, int]) -> tuple[str, ...]:
    return ("stand", "hit", *free)


def _held(hand: Sequence[str]) -> str:
    return f"{' '.join(hand)} ({total(hand)})"


def _dealers(hand: Sequence[str]) -> str:
    return f"The dealer has {_held(hand)}."
