"""Exact values of Bernoulli bandits whose chances are uniform on [0, 1]."""

from collections import Counter, defaultdict
from functools import cache, lru_cache
from typing import Any

Record = tuple[int, int]  # the pulls of one arm that paid, and those that did not
Belief = tuple[Record, ...]  # sorted, and without the arms that were never pulled

MAX_BELIEFS = 50_000
_UNTRIED = (0, 0)


@lru_cache(32)
def best(arms: int, free: int, paid: int) -> float | None:
    """The most that `paid` pulls can earn after `free` ones that serve only to explore."""
    layers = _beliefs(arms, free + paid)
    if layers is None:
        return None
    later: dict[Belief, float] = defaultdict(float)
    for pull in reversed(range(free + paid)):
        later = {
            belief: max(
                _mean(record) * ((pull >= free) + later[_after(belief, record, 1)])
                + (1 - _mean(record)) * later[_after(belief, record, 0)]
                for record in _records(belief, arms)
            )
            for belief in layers[pull]
        }
    return later[()]


@lru_cache(32)
def thompson(arms: int, earlier: int, paid: int) -> float | None:
    """What Thompson sampling earns in `paid` pulls, after `earlier` ones of its own."""
    if _beliefs(arms, earlier + paid) is None:
        return None
    nodes = (arms + earlier + paid) // 2 + 1
    earned, reach = 0.0, dict[Belief, float]({(): 1.0})
    for pull in range(earlier + paid):
        following: dict[Belief, float] = defaultdict(float)
        for belief, chance in reach.items():
            for record, share in _chances_to_be_best(_records(belief, arms), nodes).items():
                pays = chance * share * _mean(record)
                earned += pays * (pull >= earlier)
                following[_after(belief, record, 1)] += pays
                following[_after(belief, record, 0)] += chance * share - pays
        reach = following
    return earned


@lru_cache(2)
def _beliefs(arms: int, pulls: int) -> list[set[Belief]] | None:
    """What may be known before each pull; `None` if that is too much to list."""
    layers: list[set[Belief]] = [{()}]
    while len(layers) < pulls:
        layers.append(
            {_after(b, r, paid) for b in layers[-1] for r in _records(b, arms) for paid in (0, 1)}
        )
        if sum(map(len, layers)) > MAX_BELIEFS:
            return None
    return layers


def _records(belief: Belief, arms: int) -> Counter[Record]:
    """How many arms have each record."""
    records = Counter(belief)
    if len(belief) < arms:
        records[_UNTRIED] = arms - len(belief)
    return records


def _mean(record: Record) -> float:
    return (record[0] + 1) / (sum(record) + 2)


def _after(belief: Belief, record: Record, paid: int) -> Belief:
    records = [*belief, (record[0] + paid, record[1] + 1 - paid)]
    if record != _UNTRIED:
        records.remove(record)
    return tuple(sorted(records))


def _chances_to_be_best(records: Counter[Record], nodes: int) -> dict[Record, float]:
    """Each is the integral of a polynomial, for which Gauss's rule is exact."""
    curves = {record: _posterior(record, nodes) for record in records}
    all_below: Any = 1.0
    for record, count in records.items():
        all_below = all_below * curves[record][1] ** count
    return {
        record: records[record] * float(mass @ (all_below / below))
        for record, (mass, below) in curves.items()
    }


@cache
def _posterior(record: Record, nodes: int) -> tuple[Any, Any]:
    """At each of Gauss's nodes: the weighted density, and the distribution function."""
    from scipy.special import beta, betainc, roots_sh_legendre  # too slow for `mage plugins`

    (x, weights), (a, b) = roots_sh_legendre(nodes), (record[0] + 1, record[1] + 1)
    return weights * x ** (a - 1) * (1 - x) ** (b - 1) / beta(a, b), betainc(a, b, x)
