"""What the runs show: whether each arm adapted, and how the arms differ."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from mage_pl.evaluation import intervals
from mage_pl.report.runs import Arm

_MAX_ARMS_IN_PAIRS = 4  # more are each compared with the first


@dataclass(frozen=True)
class Difference:
    """In the last episode's reward. `over` says what its interval covers, or why it has none."""

    arm: str
    other: str
    figure: intervals.Interval
    over: str


def verdict(arm: Arm, panel: str) -> str:
    entries = arm.entries(panel)
    judged = [entry for entry in entries if "verdict" in entry]
    said = [judged[0]["verdict"]] if judged else []
    if len(judged) > 1 and judged[0]["adapted"] is not None:
        count = sum(bool(entry["adapted"]) for entry in judged)
        said = [
            f"The agent adapted in {count} of {len(judged)} runs."
            if count
            else f"No adaptation was shown in any of {len(judged)} runs."
        ]
    if others := len(entries) - len(judged):
        said.append(
            f"{'One run was' if others == 1 else f'{others} runs were'} tested against an earlier "
            "control, empty notes, which cannot show adaptation: run `mage test` again."
        )
    return " ".join(said)


def differences(arms: Sequence[Arm], panel: str) -> list[Difference]:
    """Between arms that play the same environment."""
    by_env = defaultdict(list)
    for arm in arms:
        by_env[arm.env].append(arm)
    return [
        _difference(arm, other, panel)
        for alike in by_env.values()
        for other, arm in combinations(alike, 2)
        if other is alike[0] or len(alike) <= _MAX_ARMS_IN_PAIRS
    ]


def _difference(arm: Arm, other: Arm, panel: str) -> Difference:
    """Seeds share their test tasks, so the error of those is added to that of the seeds."""
    seeds = [_by_seed(each, panel) for each in (arm, other)]
    figure = intervals.between(*([fmean(f["mean"] for f in runs) for runs in s] for s in seeds))
    mean, counts = figure["mean"], list(map(len, seeds))
    half = 0 if figure["low"] is None else mean - figure["low"]
    (down, up), (other_down, other_up) = map(_margins, seeds)
    down, up = math.hypot(half, down, other_up), math.hypot(half, up, other_down)
    over = f"over {counts[0]} and {counts[1]} seeds"
    if down or up:
        figure |= {"low": mean - down, "high": mean + up}
        over = over if min(counts) > 1 else "over test tasks only: other seeds may differ by more"
    else:
        over = "no interval: " + ("no seed differs" if min(counts) > 1 else "an arm has one seed")
    return Difference(arm.name, other.name, figure, over)


def _margins(seeds: Sequence[Sequence[intervals.Interval]]) -> tuple[float, float]:
    """How far the runs' own intervals reach down and up, on average."""
    known = [figure for runs in seeds for figure in runs if figure["low"] is not None]
    down, up = ([abs(f[end] - f["mean"]) for f in known] or [0] for end in ("low", "high"))
    return fmean(down), fmean(up)


def _by_seed(arm: Arm, panel: str) -> list[list[intervals.Interval]]:
    """Runs with the same seed are repeats, and count once."""
    found = defaultdict(list)
    for run in arm.runs:
        if entry := run.results["panels"].get(panel):
            found[run.seeds].append(entry["episodes"][-1]["reward"])
    return list(found.values())
