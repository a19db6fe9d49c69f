"""95% intervals. A single value has none, and its `low` and `high` are `None`."""

import math
from collections.abc import Sequence
from statistics import fmean

from scipy import special

Interval = dict[str, float | None]
_Z = 1.959963984540054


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
    mean, spread = fmean(values), _Z**2 / len(values)
    centre = (mean + spread / 2) / (1 + spread)
    half = math.sqrt(spread * mean * (1 - mean) + spread**2 / 4) / (1 + spread)
    low, high = max(centre - half, 0.0), min(centre + half, 1.0)
    return {"mean": mean, "low": min(low, mean), "high": max(high, mean)}
