"""Exact values of Kuhn poker against a pool, by dynamic programming over the agent's beliefs.

A world is an opponent and a deal. The agent's belief gives each world a chance; what it sees in a
hand splits the belief, and it picks the moves that make its last hand worth most.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import permutations
from statistics import fmean
from typing import NamedTuple

from mage_plugins.players import KuhnTable

MAX_HANDS = 5  # against mixed strategies, each further hand multiplies the beliefs
_BELIEFS_PER_HAND = 10  # roughly that multiple
_MAX_WORK = 50_000  # opponents times beliefs: about ten seconds for a seat
_SHOWDOWN_STAKES = {(0, 0): 1, (1, 1): 2, (0, 1, 1): 2}
_FOLDER = {(1, 0): 1, (0, 1, 0): 0}


class _World(NamedTuple):
    opponent: int
    mine: int
    theirs: int


_Belief = dict[_World, float]
_Moves = tuple[int, ...]
_Choose = Callable[[Iterable[float]], float]


def feasible(pool: Sequence[tuple[KuhnTable, float]], hands: int) -> bool:
    """Up to 5 opponents for 5 hands, 50 for 4, 500 for 3, and so on."""
    opponents = sum(weight > 0 for _, weight in pool)
    return hands <= MAX_HANDS and opponents * _BELIEFS_PER_HAND ** (hands - 1) <= _MAX_WORK


def exact_values(
    pool: Sequence[tuple[KuhnTable, float]], seat: int, hands: int
) -> dict[str, float]:
    """Chips in the last hand: of uniform play, and at best with each kind of knowledge."""
    total = sum(weight for _, weight in pool)
    shares = {i: weight / total for i, (_, weight) in enumerate(pool) if weight > 0}
    tables, prior = [table for table, _ in pool], _deal(shares)
    fresh, same = _Solver(tables, seat, fresh=True), _Solver(tables, seat, fresh=False)
    return {
        "uniform": _Solver(tables, seat, fresh=True, choose=fmean).value(prior, 1),
        "no_memory": fresh.value(prior, 1),
        "fresh_deals": fresh.value(prior, hands),
        "same_deal": same.value(prior, hands),
        "knows_opponent": sum(fresh.value(_deal({i: p}), 1) for i, p in shares.items()),
    }


class _Solver:
    def __init__(
        self, tables: Sequence[KuhnTable], seat: int, *, fresh: bool, choose: _Choose = max
    ) -> None:
        self._tables, self._seat, self._fresh, self._choose = tables, seat, fresh, choose
        self._normalized_value = cache(self._solve)

    def value(self, belief: _Belief, hands: int) -> float:
        """The last hand's chips, times the belief's total chance."""
        mass = sum(belief.values())
        key = tuple(sorted((world, round(p / mass, 12)) for world, p in belief.items()))
        return mass * self._normalized_value(key, hands)

    def _solve(self, belief: tuple[tuple[_World, float], ...], hands: int) -> float:
        by_card = _split(dict(belief), lambda world: world.mine)
        return sum(self._play(part, (), hands) for part in by_card)

    def _play(self, belief: _Belief, moves: _Moves, hands: int) -> float:
        if not belief:
            return 0.0
        if moves in _SHOWDOWN_STAKES or moves in _FOLDER:
            return self._chips(belief, moves) if hands == 1 else self._next(belief, moves, hands)
        if len(moves) % 2 == self._seat:
            return self._choose([self._play(belief, (*moves, move), hands) for move in (0, 1)])
        bets = {w: self._tables[w.opponent].chance_to_bet(w.theirs, moves) for w in belief}
        passed = {w: p * (1 - bets[w]) for w, p in belief.items() if p * (1 - bets[w]) > 0}
        bet = {w: p * bets[w] for w, p in belief.items() if p * bets[w] > 0}
        return self._play(passed, (*moves, 0), hands) + self._play(bet, (*moves, 1), hands)

    def _chips(self, belief: _Belief, moves: _Moves) -> float:
        if moves in _FOLDER:
            return sum(belief.values()) * (-1 if _FOLDER[moves] == self._seat else 1)
        lead = sum(p if world.mine > world.theirs else -p for world, p in belief.items())
        return _SHOWDOWN_STAKES[moves] * lead

    def _next(self, belief: _Belief, moves: _Moves, hands: int) -> float:
        parts = [belief] if moves in _FOLDER else _split(belief, lambda world: world.theirs)
        if self._fresh:
            by_opponent = (_split(part, lambda world: world.opponent) for part in parts)
            parts = [
                _deal({next(iter(worlds)).opponent: sum(worlds.values()) for worlds in part})
                for part in by_opponent
            ]
        return sum(self.value(part, hands - 1) for part in parts)


def _deal(shares: dict[int, float]) -> _Belief:
    deals = list(permutations(range(3), 2))
    return {_World(i, *deal): p / len(deals) for i, p in shares.items() for deal in deals}


def _split(belief: _Belief, by: Callable[[_World], int]) -> list[_Belief]:
    parts: dict[int, _Belief] = defaultdict(dict)
    for world, p in belief.items():
        parts[by(world)][world] = p
    return list(parts.values())
