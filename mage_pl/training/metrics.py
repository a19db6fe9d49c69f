"""What is logged about a batch of meta-episodes."""

import html
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

import torch
from lightning import LightningModule
from lightning.pytorch.loggers import TensorBoardLogger
from torchmetrics import MeanMetric

from mage_pl.algorithm.orchestrator import StepResult
from mage_pl.core.trajectory import MetaEpisode
from mage_pl.evaluation.evaluate import Played

MONITOR = "val_reward/last_episode"
_TRANSCRIPT_EVERY = 5
_MAX_TRANSCRIPT_CHARACTERS = 50_000


def log(module: LightningModule, step: int, values: dict[str, float]) -> None:
    """Every figure is plotted at the number of steps that the weights behind it have had."""
    module.log_dict({k: float(v) for k, v in {**values, "step": step}.items()}, batch_size=1)


def log_step(module: LightningModule, step: int, result: StepResult) -> None:
    log(module, step, _of_step(result))
    if step % _TRANSCRIPT_EVERY == 0:
        first = next(group.members[0] for group in result.experience.played if group.members)
        _log_transcript(module, step, "transcript", first)


def log_validation(module: LightningModule, step: int, played: Played) -> None:
    values, last = of_panel("val", played), len(played.metas[0].episodes)
    log(module, step, values | {MONITOR: values[f"val_reward/episode_{last}"]})
    _log_transcript(module, step, "val_transcript", played.metas[0])


def log_warm_start(module: LightningModule, losses: Iterable[float], steps: int) -> None:
    for step, loss in enumerate(losses):
        for logger in module.loggers:
            logger.log_metrics({"warm_start/loss": loss}, step)
        if module.trainer.progress_bar_callback:
            module.print(f"warm start {step + 1}/{steps}  loss {loss:.3f}")


def _log_transcript(module: LightningModule, step: int, tag: str, meta: MetaEpisode) -> None:
    for logger in module.loggers:
        if isinstance(logger, TensorBoardLogger) and not module.trainer.sanity_checking:
            logger.experiment.add_text(tag, transcript(meta), step)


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


def _of_step(result: StepResult) -> dict[str, float]:
    groups, seconds = result.experience.played, result.seconds
    metas = [meta for group in groups for meta in group.members]
    replies = [turn.reply for meta in metas for turn in meta.turns]
    sampled = sum(len(reply.ids) for reply in replies)
    asked = sampled + sum(len(reply.prompt_ids) for reply in replies)
    return {
        **_outcomes(metas, [1.0] * len(metas)),
        **_replies(metas),
        **result.figures,
        "groups/played": len(groups),
        "groups/trained": len(result.experience.kept),
        "groups/no_signal": fmean(not group.has_signal for group in groups),
        "groups/failed_members": sum(len(group.failures) for group in groups),
        **{f"time/{phase}": taken for phase, taken in seconds.items()},
        "speed/sampled_tokens_per_s": sampled / seconds["rollout"],
        "speed/tokens_per_s": asked / sum(seconds.values()),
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
