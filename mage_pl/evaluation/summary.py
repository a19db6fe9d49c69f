"""A panel's entry in `test.json`: figures by episode, with intervals over tasks."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from mage_pl.core.settings import RolloutSettings
from mage_pl.core.trajectory import MetaEpisode
from mage_pl.evaluation import intervals
from mage_pl.evaluation.evaluate import Played, donors
from mage_pl.rollout.tasks import Panel

_DIGITS = 9  # of exact figures, so that two that are equal also compare as equal
_LEAST_HEADROOM = 1e-6  # less is the rounding of two equal ceilings
_MAX_STRATEGY_STATES = 24
_TRANSCRIPTS = 24
_Measure = Callable[[MetaEpisode], float | None]


def summarize(
    panel: Panel, settings: RolloutSettings, played: Played, controls: Mapping[str, Played]
) -> dict[str, Any]:
    runs = {name: run.by_task() for name, run in {"episodes": played, **controls}.items()}
    view = partial(_View, panel, runs)
    entry = {
        "exact": panel.settings.exact,
        "failed": sum(run.failed for run in (played, *controls.values())),
        **view(list(runs["episodes"])).entry(),
    }
    if "swapped" in controls:
        task = panel.tasks[0]
        entry["swapped_with"] = "opponent" if donors(panel, task)[0].seed == task.seed else "task"
    splits: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number in runs["episodes"]:
        task = panel.tasks[number]
        if task.opponent:
            splits["by_opponent"][task.opponent_name].append(number)
        if task.part:
            splits["by_environment"][task.part].append(number)
    for key, split in splits.items():
        entry[key] = {name: view(numbers).entry() for name, numbers in sorted(split.items())}
    episodes = len(entry["episodes"])
    if ceilings := panel.env.ceilings(panel.opponents, episodes, settings.start == "same"):
        values = {**ceilings.others, "no_memory": ceilings.no_memory, "best": ceilings.best}
        entry["ceilings"] = values = {name: round(v, _DIGITS) for name, v in values.items()}
        headroom = values["best"] - values["no_memory"]
        gained = entry["episodes"][-1]["reward"]["mean"] - values["no_memory"]
        entry["headroom_closed"] = gained / headroom if headroom > _LEAST_HEADROOM else None
    stride = max(len(played.metas) // _TRANSCRIPTS, 1)
    entry["transcripts"] = [_transcript(meta) for meta in played.metas[::stride][:_TRANSCRIPTS]]
    return entry


@dataclass(frozen=True)
class _View:
    """Some of a panel's tasks. The samples of one task count as one unit."""

    panel: Panel
    runs: Mapping[str, Mapping[int, Played]]
    numbers: Sequence[int]

    def entry(self) -> dict[str, Any]:
        own = list(self._tasks("episodes").values())
        episodes = range(len(own[0].metas[0].episodes))
        entry: dict[str, Any] = {"meta_episodes": sum(len(task.metas) for task in own)}
        for run in filter(self._tasks, self.runs):
            entry[run] = [self._row(run, n) for n in episodes]
            if run != "episodes":
                entry[f"gain_over_{run}"] = [self._gain(run, n) for n in episodes]
        if strategy := _strategy(own):
            entry["strategy"] = strategy
        return entry

    def _tasks(self, run: str) -> dict[int, Played]:
        return {n: self.runs[run][n] for n in self.numbers if n in self.runs[run]}

    def _row(self, run: str, n: int) -> dict[str, Any]:
        def figure(measure: _Measure, *, share: bool = False) -> intervals.Interval:
            return self._interval(self._means(run, measure), share=share)

        tasks = self._tasks(run)
        so_far = figure(lambda meta: any(e.success for e in meta.episodes[: n + 1]), share=True)
        row: dict[str, Any] = {
            "reward": figure(partial(_reward, n)),
            "success": figure(lambda meta: meta.episodes[n].success, share=True),
            "pass_at_k": so_far["mean"],
            "pass_at_k_interval": so_far,
        }
        names = {k for task in tasks.values() for m in task.metas for k in m.episodes[n].metrics}
        if names:
            row["metrics"] = {name: figure(partial(_metric, n, name)) for name in sorted(names)}
        if not self.panel.settings.exact and (samples := self.panel.settings.samples) > 1:
            wins = {i: [m.episodes[n].success for m in task.metas] for i, task in tasks.items()}
            sizes = sorted({samples, *(2**power for power in range(samples.bit_length()))})
            passed = {k: {i: _pass_at(k, w) for i, w in wins.items() if len(w) >= k} for k in sizes}
            row["pass_at"] = {str(k): self._interval(v, share=True) for k, v in passed.items() if v}
        return row

    def _gain(self, control: str, n: int) -> intervals.Interval:
        """Paired by task."""
        own, other = (self._means(run, partial(_reward, n)) for run in ("episodes", control))
        return self._interval({number: own[number] - other[number] for number in other})

    def _means(self, run: str, measure: _Measure) -> dict[int, float]:
        means = {}
        for number, task in self._tasks(run).items():
            pairs = zip(map(measure, task.metas), task.weights, strict=True)
            if known := [(float(value), weight) for value, weight in pairs if value is not None]:
                means[number] = fmean(*zip(*known, strict=True))
        return means

    def _interval(self, means: Mapping[int, float], *, share: bool = False) -> intervals.Interval:
        values = list(means.values())
        if self.panel.settings.exact:
            mean = fmean(values, [self.panel.weights[number] for number in means])
            return dict.fromkeys(("mean", "low", "high"), round(mean, _DIGITS))
        return intervals.of_share(values) if share else intervals.student(values)


def _reward(n: int, meta: MetaEpisode) -> float:
    return meta.episodes[n].reward / meta.task.env.reward_scale


def _metric(n: int, name: str, meta: MetaEpisode) -> float | None:
    return meta.episodes[n].metrics.get(name)


def _pass_at(k: int, wins: Sequence[bool]) -> float:
    """The unbiased estimate of the chance that one of k samples succeeds."""
    return 1 - math.comb(len(wins) - sum(wins), k) / math.comb(len(wins), k)


def _strategy(tasks: Sequence[Played]) -> list[dict[str, dict[str, float]]] | None:
    """For each episode and observed state, the share of each action, where states are few."""
    counts: list[dict[str, dict[str, float]]] = [{} for _ in tasks[0].metas[0].episodes]
    for task in tasks:
        for meta, weight in zip(task.metas, task.weights, strict=True):
            for turn in (turn for turn in meta.turns if turn.kind == "act"):
                actions = counts[turn.episode].setdefault(turn.anchor, {})
                action = turn.action or "invalid"
                actions[action] = actions.get(action, 0.0) + weight
                if max(len(counts[turn.episode]), len(actions)) > _MAX_STRATEGY_STATES:
                    return None
    return [
        {
            state: {action: count / sum(actions.values()) for action, count in actions.items()}
            for state, actions in sorted(episode.items())
        }
        for episode in counts
    ]


def _transcript(meta: MetaEpisode) -> dict[str, Any]:
    return {
        "opponent": meta.task.opponent_name,
        "seat": meta.task.seat,
        "episodes": [
            {
                "transcript": episode.transcript,
                "reward": _reward(n, meta),
                "success": episode.success,
                "reflection": episode.reflection,
            }
            for n, episode in enumerate(meta.episodes)
        ],
    }
