"""What is logged about a batch of meta-episodes."""

import html
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean

import torch
from torchmetrics import MeanMetric

from mage_pl.evaluate import Played
from mage_pl.interfaces import Stateful
from mage_pl.types import Group, MetaEpisode

_MAX_TRANSCRIPT_CHARACTERS = 50_000


def _outcomes(metas: Sequence[MetaEpisode], weights: Sequence[float]) -> dict[str, float]:
    """Reward, success and pass@k by episode, in all, and by opponent and environment."""
    samples: dict[str, list[tuple[float, ...]]] = defaultdict(list)
    longest = max(len(meta.episodes) for meta in metas)
    for meta, weight in zip(metas, weights, strict=True):
        passed, task, views = False, meta.task, [""]
        views += [f"_vs_{task.opponent_name}"] if task.opponent else []
        views += [f"_in_{task.part}"] if task.part else []
        for n in range(longest):
            # After a win ended the meta-episode, an episode counts toward pass@k alone.
            reward = success = torch.nan
            if n < len(meta.episodes):
                reward = meta.episodes[n].reward / meta.task.env.reward_scale
                success = meta.episodes[n].success
                passed = passed or bool(success)
            for view in views:
                samples[f"{view}/episode_{n + 1}"].append((reward, success, passed, weight))
    values, mean = {}, MeanMetric(nan_strategy="ignore", sync_on_compute=False)
    for key, rows in sorted(samples.items()):
        *columns, weighed = torch.tensor(rows, dtype=torch.float32).T
        for name, column in zip(("reward", "success", "pass_at_k"), columns, strict=True):
            if not column.isnan().all():
                mean.reset()
                mean.update(column, weighed)
                values[name + key] = mean.compute().item()
    return values


def _replies(metas: Sequence[MetaEpisode]) -> dict[str, float]:
    turns = [turn for meta in metas for turn in meta.turns]
    return {
        "replies/invalid": fmean(turn.invalid for turn in turns),
        "replies/cut": fmean(turn.reply.cut for turn in turns),
        "replies/tokens": fmean(len(turn.reply.ids) for turn in turns),
        "prompts/memory_cut": fmean(turn.reply.memos_dropped > 0 for turn in turns),
        "prompts/tokens": fmean(len(turn.reply.prompt_ids) for turn in turns),
    }


def of_panel(stage: str, played: Played) -> dict[str, float]:
    values = _outcomes(played.metas, played.weights) | _replies(played.metas)
    values["groups/failed_members"] = played.failed
    return {f"{stage}_{name}": value for name, value in values.items()}


def of_plugins(plugins: Mapping[str, Stateful]) -> dict[str, float]:
    return {
        f"{kind}/{k}": v for kind, plugin in plugins.items() for k, v in plugin.metrics().items()
    }


def of_step(
    groups: Sequence[Group], trained: Sequence[Group], learned: dict[str, float]
) -> dict[str, float]:
    metas = [meta for group in groups for meta in group.members]
    return {
        **_outcomes(metas, [1.0] * len(metas)),
        **_replies(metas),
        **{f"update/{name}": value for name, value in learned.items()},
        "groups/played": len(groups),
        "groups/trained": len(trained),
        "groups/no_signal": fmean(not group.has_signal for group in groups),
        "groups/failed_members": sum(len(group.failures) for group in groups),
    }


def transcript(meta: MetaEpisode) -> str:
    """A meta-episode for TensorBoard, which reads Markdown and HTML: this is neither to it."""
    parts = [f"Against {meta.task.opponent_name}, in seat {meta.task.seat}"]
    for turn in meta.turns:
        parts.append(
            f"--- episode {turn.episode + 1}, {turn.kind}: reward {turn.reward:g}, "
            f"advantage {turn.advantage:.3g}\n{turn.reply.prompt}\n>>> {turn.reply.text}"
        )
    text = html.escape("\n\n".join(parts)[:_MAX_TRANSCRIPT_CHARACTERS])
    return f"<pre>{text}</pre>"


class Stopwatch:
    """Seconds by phase."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[phase] = time.perf_counter() - start

    def report(self, groups: Sequence[Group]) -> dict[str, float]:
        sent = [turn.reply for group in groups for meta in group.members for turn in meta.turns]
        sampled = sum(len(reply.ids) for reply in sent)
        asked = sampled + sum(len(reply.prompt_ids) for reply in sent)
        return {
            **{f"time/{phase}": seconds for phase, seconds in self.seconds.items()},
            "speed/sampled_tokens_per_s": sampled / self.seconds["rollout"],
            "speed/tokens_per_s": asked / sum(self.seconds.values()),
        }
