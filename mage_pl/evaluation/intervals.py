"""95% intervals. Where the values give no ground for one, `low` and `high` are `None`."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean, variance
from typing import Any

from scipy import special

Interval = dict[str, Any]  # `mean`, `low` and `high`
_ROUNDING = 1e-9


def student(values: Sequence[float]) -> Interval:
    """Values that are all equal have none: what was not drawn may still differ."""
    mean, count = fmean(values), len(values)
    if _alike(values):
        return {"mean": mean, "low": None, "high": None}
    deviation = math.hypot(*(value - mean for value in values)) / math.sqrt(count - 1)
    half = float(special.stdtrit(count - 1, 0.975)) * deviation / math.sqrt(count)
    return {"mean": mean, "low": mean - half, "high": mean + half}


def of_mean(values: Sequence[float]) -> Interval:
    """Student's. Of two values, one may be too rare for it: it then takes in Wilson's as well."""
    found, least, most = student(values), min(values), max(values)
    if found["low"] is not None and len(set(values)) == 2:
        low, high = (least + (most - least) * p for p in _wilson(values.count(most), len(values)))
        found |= {"low": min(found["low"], low), "high": max(found["high"], high)}
    return found


def of_gain(differences: Sequence[float], span: float) -> Interval:
    """Of differences between rewards that were seen to lie within `span` of each other.

    Where all are equal, Wilson's interval bounds the share of units that differ otherwise, and
    those are taken to be as far off as the span allows.
    """
    found = of_mean(differences)
    if found["low"] is None and len(differences) > 1 and span > _ROUNDING:
        mean, unseen = found["mean"], _wilson(0, len(differences))[1]
        found |= {"low": mean - unseen * (span + mean), "high": mean + unseen * max(span - mean, 0)}
    return found


def of_share(values: Sequence[float]) -> Interval:
    """Wilson's for wins and losses. For means of several, Student's, kept within 0 and 1."""
    if not set(values) <= {0, 1}:
        return {k: v if v is None else min(max(v, 0), 1) for k, v in of_mean(values).items()}
    low, high = _wilson(int(sum(values)), len(values))
    return {"mean": fmean(values), "low": low, "high": high}


def between(values: Sequence[float], others: Sequence[float]) -> Interval:
    """Welch's, for the difference of the means of two independent samples."""
    mean, samples = fmean(values) - fmean(others), (values, others)
    if min(map(len, samples)) < 2 or all(map(_alike, samples)):
        return {"mean": mean, "low": None, "high": None}
    errors = [(variance(sample) / len(sample), len(sample) - 1) for sample in samples]
    total = sum(error for error, _ in errors)
    freedom = 1 / sum((error / total) ** 2 / count for error, count in errors)
    half = float(special.stdtrit(freedom, 0.975)) * math.sqrt(total)
    return {"mean": mean, "low": mean - half, "high": mean + half}


def _alike(values: Sequence[float]) -> bool:
    return math.isclose(min(values), max(values), rel_tol=_ROUNDING, abs_tol=1e-12)


@cache
def _wilson(wins: int, count: int) -> tuple[float, float]:
    from scipy.stats import binomtest  # slow to import, and an exact panel does without it

    low, high = binomtest(wins, count).proportion_ci(method="wilson")
    return float(low), float(high)
