"""Plays a fixed panel of tasks, and says how each episode went."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Any

from scipy import stats

from mage_pl.chance import Branch
from mage_pl.errors import ConfigError, RunError
from mage_pl.interfaces import Memory
from mage_pl.meta_episode import Match
from mage_pl.rollout import PlayAll, report_failures
from mage_pl.settings import RolloutSettings
from mage_pl.tasks import Panel
from mage_pl.types import MetaEpisode

MAX_EXACT_BRANCHES = 100_000
_DIGITS = 9  # of exact figures, so that two that are equal also compare as equal


@dataclass(frozen=True)
class Played:
    """A panel's meta-episodes with their weights, and the number that failed."""

    metas: list[MetaEpisode]
    weights: list[float]
    failed: int = 0


def play_panel(
    panel: Panel, settings: RolloutSettings, memory: Memory, play: PlayAll, *, blank: bool = False
) -> Played:
    """Play every episode of every task, won or not."""
    settings = replace(settings, stop_on_success=False)
    matches = [Match(task, 0, settings, memory, blank) for task in panel.tasks]
    if panel.settings.exact:
        return _play_every_branch(matches, panel.weights, play)
    results = play(matches)
    report_failures(results)
    metas = [meta for meta in results if isinstance(meta, MetaEpisode)]
    if len(metas) < 2:
        raise RunError("too few meta-episodes finished to give an interval")
    return Played(metas, [1.0] * len(metas), len(matches) - len(metas))


def _play_every_branch(matches: Sequence[Match], weights: Sequence[float], play: PlayAll) -> Played:
    played = Played([], [])
    todo = [(match, weight, Branch()) for match, weight in zip(matches, weights, strict=True)]
    while todo:
        if len(played.metas) + len(todo) > MAX_EXACT_BRANCHES:
            raise ConfigError(
                f"the exact panel has over {MAX_EXACT_BRANCHES:,} possible meta-episodes; "
                "set its `exact` to false"
            )
        results = play([replace(match, chance=branch.chance) for match, _, branch in todo])
        for (_, weight, branch), result in zip(todo, results, strict=True):
            if isinstance(result, str):
                raise RunError(f"an exact panel can leave nothing out, and one failed: {result}")
            played.metas.append(result)
            played.weights.append(weight * branch.probability)
        todo = [(match, weight, fork) for match, weight, branch in todo for fork in branch.forks]
    return played


def summarize(
    panel: Panel, settings: RolloutSettings, played: Played, blanked: Played
) -> dict[str, Any]:
    """A panel's entry in `test.json`."""
    exact = panel.settings.exact
    episodes = _by_episode(played, exact)
    entry: dict[str, Any] = {
        "exact": exact,
        "meta_episodes": len(played.metas),
        "failed": played.failed + blanked.failed,
        "episodes": episodes,
        "no_memory": _by_episode(blanked, exact),
    }
    env = panel.env
    if ceilings := env.ceilings(panel.opponents, settings.episodes, settings.start == "same"):
        values = {**ceilings.others, "no_memory": ceilings.no_memory, "best": ceilings.best}
        entry["ceilings"] = values = {name: round(v, _DIGITS) for name, v in values.items()}
        headroom = values["best"] - values["no_memory"]
        gained = episodes[-1]["reward"]["mean"] - values["no_memory"]
        entry["headroom_closed"] = gained / headroom if headroom > 0 else None
    return entry


def _by_episode(played: Played, exact: bool) -> list[dict[str, Any]]:
    rows = []
    for n in range(len(played.metas[0].episodes)):
        rewards = [m.episodes[n].reward / m.task.env.reward_scale for m in played.metas]
        wins = [float(m.episodes[n].success) for m in played.metas]
        passed = [float(any(e.success for e in m.episodes[: n + 1])) for m in played.metas]
        rows.append(
            {
                "reward": _exact(rewards, played.weights) if exact else _student(rewards),
                "success": _exact(wins, played.weights) if exact else _wilson(wins),
                "pass_at_k": fmean(passed, played.weights),
            }
        )
    return rows


def _exact(values: Sequence[float], weights: Sequence[float]) -> dict[str, float]:
    return dict.fromkeys(("mean", "low", "high"), round(fmean(values, weights), _DIGITS))


def _student(values: Sequence[float]) -> dict[str, float]:
    mean, count = fmean(values), len(values)
    half = float(stats.t.ppf(0.975, count - 1)) * stdev(values) / math.sqrt(count)
    return {"mean": mean, "low": mean - half, "high": mean + half}


def _wilson(wins: Sequence[float]) -> dict[str, float]:
    low, high = stats.binomtest(int(sum(wins)), len(wins)).proportion_ci(method="wilson")
    return {"mean": fmean(wins), "low": float(low), "high": float(high)}
