"""The losses, as sums over tokens. The update divides by the number of tokens on all ranks."""

import torch
from torch import Tensor

from mage_pl.core.settings import LossSettings, value_at
from mage_pl.training.batch import Scored

Terms = dict[str, Tensor]  # "loss", and whatever else is logged
_MAX_LOG_RATIO = 20.0  # keeps exp() finite


def policy_loss(
    tokens: Scored, old: Tensor, reference: Tensor | None, settings: LossSettings, step: int
) -> Terms:
    """PPO with dual clipping, the terms that keep the policy exploring, and KL to the reference.

    `old` holds the trainer's log-probabilities under the weights that played. A sampler's may
    differ from them, which a truncated importance ratio makes up for.
    """
    gap = _bounded(old - tokens.sampled_logprob)
    importance = gap.exp().clamp(max=settings.importance_cap)
    advantage, ratio = importance * tokens.advantage, _bounded(tokens.logprob - old).exp()
    unclipped = -advantage * ratio
    loss = torch.maximum(unclipped, -advantage * ratio.clamp(1 - settings.clip, 1 + settings.clip))
    if settings.dual_clip is not None:
        loss = torch.where(advantage < 0, loss.minimum(-advantage * settings.dual_clip), loss)
    terms = {
        "entropy": tokens.entropy,
        "clip_share": (loss != unclipped).float(),
        "sampler_gap": gap.abs(),
        "importance_ratio": importance,
    }

    explores = tokens.is_action if settings.explore == "actions" else 1.0
    if weight := value_at(settings.entropy, step):
        loss = loss - weight * explores * tokens.entropy
    if weight := value_at(settings.uniform_kl, step):
        loss = loss + weight * explores * tokens.uniform_kl

    if reference is not None:
        log_ratio = _bounded(reference - tokens.logprob)
        terms["kl"] = log_ratio.exp() - log_ratio - 1  # the k3 estimate
        loss = loss + value_at(settings.kl, step) * terms["kl"]
    return {name: values.sum() for name, values in {"loss": loss, **terms}.items()}


def imitation_loss(tokens: Scored) -> Terms:
    """The warm start's cross-entropy."""
    return {"loss": -tokens.logprob.sum()}


def _bounded(log_ratio: Tensor) -> Tensor:
    return log_ratio.clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)
