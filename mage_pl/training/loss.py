"""The losses, as sums over tokens. The update divides by the number of tokens on all ranks."""

from dataclasses import replace

from torch import Tensor

from mage_pl.core.errors import answering_for
from mage_pl.core.loss import LossInputs
from mage_pl.core.settings import LossSettings, value_at
from mage_pl.training.batch import Scored

Terms = dict[str, Tensor]  # "loss", and whatever else is logged
_MAX_LOG_RATIO = 20.0  # keeps exp() finite


def policy_loss(
    tokens: Scored,
    old: Tensor,
    reference: Tensor | None,
    settings: LossSettings,
    step: int,
    weights: Tensor | float = 1.0,
) -> Terms:
    """The plugin's terms, those that keep the policy exploring, and KL to the reference.

    `old` holds the trainer's log-probabilities as the step began. A sampler's differ from them if
    it rounds otherwise or had older weights, which an importance ratio makes up for. `weights`
    give the reduction.
    """
    informed, counterpart = ~tokens.informed.isnan(), settings.policy.counterpart
    knowing = tokens.informed.where(informed, old)
    # The sampler is compared under the prompt that it had, or the hint would count twice.
    as_sampled = knowing if counterpart == "without_hint" else old
    gap, log_ratio = _bounded(as_sampled - tokens.sampled_logprob), _bounded(tokens.logprob - old)
    clips = settings.clip, settings.dual_clip
    inputs = LossInputs(tokens.logprob, log_ratio, tokens.advantage, tokens.reply.long(), *clips)
    inputs = replace(inputs, informed=informed, lift=_bounded(knowing - old))
    (level, _, rule), cap = settings.mismatch.partition("_"), settings.importance_cap
    ratio = (gap if level == "token" else _bounded(inputs.reply_sum(gap))).exp()
    importance = ratio.clamp(max=cap) if rule == "truncate" else ratio * (ratio <= cap)
    with answering_for("the loss"):
        corrected = replace(inputs, advantage=importance * tokens.advantage)
        loss, clipped = settings.policy.terms(corrected)
        if not (loss.shape == clipped.shape == gap.shape and loss.requires_grad):
            raise TypeError("`terms` must give a loss for each token, with a gradient")
    terms = {
        "entropy": tokens.entropy,
        "clip_share": clipped.float(),
        "sampler_gap": gap.abs(),
        "importance_ratio": importance,
    }
    if counterpart:
        terms |= {"informed_share": informed.float(), "lift": inputs.lift}

    explores = tokens.is_action if settings.explore == "actions" else 1.0
    if weight := value_at(settings.entropy, step):
        loss = loss - weight * explores * tokens.entropy
    if weight := value_at(settings.uniform_kl, step):
        loss = loss + weight * explores * tokens.uniform_kl

    if reference is not None:
        log_ratio = _bounded(reference - tokens.logprob)
        terms["kl"] = log_ratio.exp() - log_ratio - 1  # the k3 estimate
        loss = loss + value_at(settings.kl, step) * terms["kl"]
    return {name: values.sum() for name, values in {"loss": loss * weights, **terms}.items()}


def imitation_loss(tokens: Scored) -> Terms:
    """The warm start's cross-entropy."""
    return {"loss": -tokens.logprob.sum()}


def _bounded(log_ratio: Tensor) -> Tensor:
    return log_ratio.clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)
