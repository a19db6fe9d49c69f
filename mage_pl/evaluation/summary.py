"""A panel's entry in `test.json`: figures by episode, with intervals over independent units."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from mage_pl.core.settings import RolloutSettings
from mage_pl.core.trajectory import MetaEpisode
from mage_pl.evaluation import intervals, verdict
from mage_pl.evaluation.evaluate import Played, donors
from mage_pl.evaluation.failures import Stakes
from mage_pl.files.records import known_metrics
from mage_pl.rollout.tasks import Panel

_DIGITS = 9  # of exact figures, so that two that are equal also compare as equal
_LEAST_HEADROOM = 1e-6  # less is the rounding of two equal ceilings
_MAX_STRATEGY_STATES = 24
_TRANSCRIPTS = 24
_Measure = Callable[[MetaEpisode], float | None]
_ByTask = Mapping[int, Played]
_Rule = Callable[[Sequence[float]], intervals.Interval]


def summarize(
    panel: Panel, settings: RolloutSettings, played: Played, controls: Mapping[str, Played]
) -> dict[str, Any]:
    """A control that is `played` itself stands for one that could not differ from it."""
    runs = {"episodes": played, **controls}
    stakes = Stakes(meta for run in runs.values() for meta in run.metas)
    worst, best = (
        {name: run.with_failures(stakes, won=won).by_task() for name, run in runs.items()}
        for won in (False, True)
    )
    best |= {name: worst[name] for name, run in controls.items() if run is played}
    view = partial(_View, panel, panel.units(), Counter(played.numbers), worst, best, stakes.span())
    entry: dict[str, Any] = {
        "exact": panel.settings.exact,
        "failed": len(played.failed)
        + sum(len(c.failed) for c in controls.values() if c is not played),
        "no_memory_prompt": "first_episode",
        **view(range(len(panel.tasks))).entry(),
    }
    entry |= verdict.judge(entry)
    if "swapped" in controls:
        task = panel.tasks[0]
        entry["swapped_with"] = "opponent" if donors(panel, task)[0].seed == task.seed else "task"
    splits: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, task in enumerate(panel.tasks):
        if task.opponent:
            splits["by_opponent"][task.opponent_name].append(number)
        if task.part:
            splits["by_environment"][task.part].append(number)
    for key, split in splits.items():
        entry[key] = {name: view(numbers).entry() for name, numbers in sorted(split.items())}
    episodes = len(entry["episodes"])
    ceilings = panel.env.ceilings(panel.opponents, episodes, settings.start == "same")
    if settings.start != "pack" and ceilings and math.isfinite(ceilings.best - ceilings.no_memory):
        values = {**ceilings.others, "no_memory": ceilings.no_memory, "best": ceilings.best}
        entry["ceilings"] = values = {name: round(float(v), _DIGITS) for name, v in values.items()}
        headroom = values["best"] - values["no_memory"]
        gained = entry["episodes"][-1]["reward"]["mean"] - values["no_memory"]
        entry["headroom_closed"] = gained / headroom if headroom > _LEAST_HEADROOM else None
    stride = max(len(played.metas) // _TRANSCRIPTS, 1)
    entry["transcripts"] = [_transcript(meta) for meta in played.metas[::stride][:_TRANSCRIPTS]]
    return entry


@dataclass(frozen=True)
class _View:
    """Some of a panel's tasks. A task's samples are averaged, and then a unit's tasks.

    Attributes:
        finished: For each task, the meta-episodes that did not fail.
        worst: By run, with those that failed as losses.
        best: With them as wins. A gain takes these from those, so no failure adds to it.
        span: Of the rewards that were seen.
    """

    panel: Panel
    units: Sequence[Hashable]
    finished: Counter[int]
    worst: Mapping[str, _ByTask]
    best: Mapping[str, _ByTask]
    span: float
    numbers: Sequence[int]

    def entry(self) -> dict[str, Any]:
        own = [self.worst["episodes"][number] for number in self.numbers]
        episodes = range(len(own[0].metas[0].episodes))
        entry: dict[str, Any] = {
            "meta_episodes": sum(self.finished[number] for number in self.numbers),
            "units": len({self.units[number] for number in self.numbers}),
        }
        for run, tasks in self.worst.items():
            entry[run] = [self._row(tasks, n) for n in episodes]
            if run != "episodes":
                entry[f"gain_over_{run}"] = [self._gain(n, run, n) for n in episodes]
        if last := episodes[-1]:
            entry["gain_over_first"] = self._gain(last, "episodes", 0)
        if "true_notes" in self.worst and "no_memory" in self.worst:
            entry["true_note_share"] = self._interval(
                self._means(self.worst["episodes"], _truthful), intervals.of_share
            )
            entry["true_note_gain"] = self._gain(last, "no_memory", last, of="true_notes")
        if strategy := _strategy(own):
            entry["strategy"] = strategy
        return entry

    def _row(self, run: _ByTask, n: int) -> dict[str, Any]:
        def figure(measure: _Measure, rule: _Rule = intervals.of_mean) -> intervals.Interval:
            return self._interval(self._means(run, measure), rule)

        tasks, share = {number: run[number] for number in self.numbers}, intervals.of_share
        so_far = figure(lambda meta: any(e.success for e in meta.episodes[: n + 1]), share)
        row: dict[str, Any] = {
            "reward": figure(partial(_reward, n)),
            "success": figure(lambda meta: meta.episodes[n].success, share),
            "pass_at_k": so_far["mean"],
            "pass_at_k_interval": so_far,
        }
        if names := {
            k for t in tasks.values() for m in t.metas for k in known_metrics(m.episodes[n])
        }:
            row["metrics"] = {name: figure(partial(_metric, n, name)) for name in sorted(names)}
        if not self.panel.settings.exact and (samples := self.panel.settings.samples) > 1:
            wins = {i: [m.episodes[n].success for m in task.metas] for i, task in tasks.items()}
            sizes = sorted({samples, *(2**power for power in range(samples.bit_length()))})
            passed = {k: {i: _pass_at(k, won) for i, won in wins.items()} for k in sizes}
            row["pass_at"] = {str(k): self._interval(v, share) for k, v in passed.items()}
        return row

    def _gain(self, n: int, run: str, its_episode: int, of: str = "episodes") -> intervals.Interval:
        """Paired by task."""
        own = self._means(self.worst[of], partial(_reward, n))
        other = self._means(self.best[run], partial(_reward, its_episode))
        gains = {number: own[number] - other[number] for number in own}
        return self._interval(gains, partial(intervals.of_gain, span=self.span))

    def _means(self, run: _ByTask, measure: _Measure) -> dict[int, float]:
        means = {}
        for number in self.numbers:
            pairs = zip(map(measure, run[number].metas), run[number].weights, strict=True)
            if known := [(float(value), weight) for value, weight in pairs if value is not None]:
                means[number] = fmean(*zip(*known, strict=True))
        return means

    def _interval(self, means: Mapping[int, float], rule: _Rule) -> intervals.Interval:
        if self.panel.settings.exact:
            mean = fmean(means.values(), [self.panel.weights[number] for number in means])
            return dict.fromkeys(("mean", "low", "high"), round(mean, _DIGITS))
        by_unit = defaultdict(list)
        for number, mean in means.items():
            by_unit[self.units[number]].append(mean)
        return rule([fmean(values) for values in by_unit.values()])


def _reward(n: int, meta: MetaEpisode) -> float:
    return meta.episodes[n].reward / meta.task.env.reward_scale


def _truthful(meta: MetaEpisode) -> float:
    """A note that cannot be judged is not false. One that was never written is."""
    notes = [episode.truthful for episode in meta.episodes if episode.truthful is not None]
    return fmean(notes or [bool(meta.turns)])


def _metric(n: int, name: str, meta: MetaEpisode) -> float | None:
    return known_metrics(meta.episodes[n]).get(name)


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
