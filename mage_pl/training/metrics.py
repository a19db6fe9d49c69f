"""What is logged about a batch of meta-episodes."""

import html
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Any
from weakref import WeakKeyDictionary

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from torchmetrics import MeanMetric

from mage_pl.algorithm.orchestrator import StepResult
from mage_pl.core.plugins import Population
from mage_pl.core.trajectory import MetaEpisode
from mage_pl.evaluation.evaluate import Played
from mage_pl.evaluation.failures import Stakes
from mage_pl.files.printing import printable
from mage_pl.files.records import known_metrics

MONITOR = "val_reward/last_episode"
_NUMBERED = re.compile(r"[-_ ]?\d+$")
_TRANSCRIPT_EVERY = 5
_MAX_TRANSCRIPT_CHARACTERS = 50_000
_last_tags: WeakKeyDictionary[Trainer, set[str]] = WeakKeyDictionary()  # of its latest step


def log(module: LightningModule, step: int, values: dict[str, float]) -> None:
    """Every figure is plotted at the number of steps that the weights behind it have had."""
    module.log_dict({**_tagged(values), "step": float(step)}, batch_size=1)


def log_step(module: Any, step: int, result: StepResult) -> None:
    trainer, rollout = module.trainer, module.config.rollout
    planned = 1 if rollout.total_turns else rollout.episodes
    values = _tagged(_of_step(step, result, planned, _families(trainer.datamodule.population)))
    for ended in _last_tags.get(trainer, set()) - values.keys():
        trainer.callback_metrics.pop(ended, None)
        trainer.logged_metrics.pop(ended, None)
    _last_tags[trainer] = set(values)
    every = trainer.log_every_n_steps
    is_due = every and ((step + 1) % every == 0 or step + 1 == trainer.max_steps)
    _publish(trainer, step, values, plot=is_due)
    if step % _TRANSCRIPT_EVERY == 0:
        first = next(group.members[0] for group in result.experience.played if group.members)
        _log_transcript(module, step, "transcript", first)


def log_validation(module: LightningModule, step: int, played: Played) -> None:
    """`validate` has tags of its own: its panel may not be that of the run's curves."""
    trainer, last = module.trainer, len(played.metas[0].episodes)
    values, fitting = _tagged(of_panel("val", played)), trainer.state.fn == "fit"
    values[MONITOR] = values[f"val_reward/episode_{last}"]
    _publish(trainer, step, values, plot=fitting and not trainer.sanity_checking)
    if not fitting:
        log(module, step, {tag.replace("val", "validate", 1): v for tag, v in values.items()})
    _log_transcript(
        module, step, "val_transcript" if fitting else "validate_transcript", played.metas[0]
    )


def _tagged(values: dict[str, float]) -> dict[str, float]:
    return {printable(tag): float(value) for tag, value in values.items()}


def _publish(trainer: Trainer, step: int, values: dict[str, float], *, plot: bool) -> None:
    """What `LightningModule.log` would do, without its 3 ms for each figure."""
    tensors = dict(zip(values, torch.tensor(list(values.values())), strict=True))
    trainer.callback_metrics.update(tensors)
    if plot:
        trainer.logged_metrics.update(tensors)
        for logger in trainer.loggers:
            logger.log_metrics(values, step)
            logger.save()


def log_warm_start(module: LightningModule, done: int, steps: int, loss: float) -> None:
    for logger in module.loggers:
        logger.log_metrics({"warm_start/loss": loss}, done - 1)
    if module.trainer.progress_bar_callback:
        module.print(f"warm start {done}/{steps}  loss {loss:.3f}")


def _log_transcript(module: LightningModule, step: int, tag: str, meta: MetaEpisode) -> None:
    for logger in module.loggers:
        if isinstance(logger, TensorBoardLogger) and not module.trainer.sanity_checking:
            logger.experiment.add_text(tag, transcript(meta), step)


def _outcomes(
    metas: Sequence[MetaEpisode],
    weights: Sequence[float],
    planned: int = 1,
    families: Collection[str] = (),
) -> dict[str, float]:
    """Reward, success and pass@k by episode, in all, and by opponent and environment.

    A meta-episode that ended early repeats its last episode: every mean is over all of them.
    A metric that is named like a tag, as `rewards/exact` is, also gives that tag.
    """
    usual: dict[tuple[str, int], list[tuple[float, ...]]] = defaultdict(list)
    samples: dict[str, list[tuple[float, float]]] = defaultdict(list)
    own: dict[str, list[tuple[float, float]]] = defaultdict(list)
    longest = max(planned, *(len(meta.episodes) for meta in metas))
    for meta, weight in zip(metas, weights, strict=True):
        passed, task, views = False, meta.task, [""]
        if task.opponent:
            family = _NUMBERED.sub("", task.opponent_name)
            views.append(f"_vs_{family if family in families else task.opponent_name}")
        views += [f"_in_{task.part}"] if task.part else []
        for n in range(longest):
            episode = meta.episodes[min(n, len(meta.episodes) - 1)]
            passed, reward = passed or episode.success, episode.reward / task.env.reward_scale
            for view in views:
                usual[view, n].append((reward, episode.success, passed, weight))
            for name, value in known_metrics(episode).items() if episode.metrics else ():
                samples[f"metrics/{name}/episode_{n + 1}"].append((value, weight))
                if "/" in name and n < len(meta.episodes):
                    own[name].append((value, weight))
    for (view, n), table in usual.items():
        *columns, shares = zip(*table, strict=True)
        for name, column in zip(("reward", "success", "pass_at_k"), columns, strict=True):
            samples[f"{name}{view}/episode_{n + 1}"] = list(zip(column, shares, strict=True))
    values, mean = {}, MeanMetric(nan_strategy="ignore", sync_on_compute=False)
    for tag, rows in sorted((own | samples).items()):
        mean.reset()
        mean.update(*torch.tensor(list(zip(*rows, strict=True)), dtype=torch.float32))
        values[tag] = mean.compute().item()
    return values


def _families(population: Population | None) -> set[str]:
    """Of the opponents that a population makes as it goes. Their numbers would be ever new tags."""
    if population is None:
        return set()
    trained, fixed = ({o.name for o in population.members(s)} for s in ("train", "validation"))
    return {_NUMBERED.sub("", name) for name in trained - fixed} - {""}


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
    counted = played.with_failures()
    values = _outcomes(counted.metas, counted.weights) | _replies(played.metas)
    values["groups/failed_members"] = len(played.failed)
    return {f"{stage}_{name}": value for name, value in values.items()}


def _of_step(
    step: int, result: StepResult, planned: int, families: Collection[str]
) -> dict[str, float]:
    groups, seconds = result.experience.played, result.seconds
    metas = [meta for group in groups for meta in group.members]
    stakes = Stakes(metas)
    counted = metas + [stakes.stand_in(group.task, 1) for group in groups for _ in group.failures]
    sides = metas + [meta.mirrored for meta in metas if meta.mirrored]
    replies = [turn.reply for meta in sides for turn in meta.turns]
    versions = [reply.version for reply in replies if reply.version is not None]
    sampled = sum(len(reply.ids) for reply in replies)
    asked = sampled + sum(len(reply.prompt_ids) for reply in replies)
    return {
        **_outcomes(counted, [1.0] * len(counted), planned, families),
        **_replies(metas),
        **result.figures,
        "rollout/staleness": step - min([step, *versions]),
        "rollout/sampled_tokens": sampled,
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
    text = html.escape(printable("\n\n".join(parts)[:_MAX_TRANSCRIPT_CHARACTERS]))
    return f"<pre>{text}</pre>"
