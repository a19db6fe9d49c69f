"""95% intervals. A single value has none, and its `low` and `high` are `None`."""

import math
from collections.abc import Sequence
from statistics import fmean

from scipy import special

Interval = dict[str, float | None]


def student(values: Sequence[float]) -> Interval:
    mean, count = fmean(values), len(values)
    if count < 2:
        return {"mean": mean, "low": None, "high": None}
    variance = math.fsum((value - mean) ** 2 for value in values) / (count - 1)
    half = float(special.stdtrit(count - 1, 0.975)) * math.sqrt(variance / count)
    return {"mean": mean, "low": mean - half, "high": mean + half}


def of_share(values: Sequence[float]) -> Interval:
    """Wilson's for wins and losses. For means of several, Student's, kept within 0 and 1."""
    if not set(values) <= {0, 1}:
        return {k: v if v is None else min(max(v, 0), 1) for k, v in student(values).items()}
    from scipy.stats import binomtest  # slow to import, and an exact panel does without it

    low, high = binomtest(int(sum(values)), len(values)).proportion_ci(method="wilson")
    return {"mean": fmean(values), "low": float(low), "high": float(high)}
