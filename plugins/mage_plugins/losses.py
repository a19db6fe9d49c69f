"""Policy losses. But for `ppo` and `rec`, each has the gradient of TRL's loss of that name."""

from dataclasses import dataclass
from typing import Any

from mage_pl import Loss, LossInputs, require_positive, require_range


def _clipped(advantage: Any, ratio: Any, below: float, above: float) -> tuple[Any, Any]:
    """The loss, and what it would be with no clipping."""
    plain = -advantage * ratio
    return plain.maximum(-advantage * ratio.clamp(1 - below, 1 + above)), plain


@dataclass
class PPO(Loss):
    """PPO with dual clipping, as a mean over all tokens: MAGE's loss."""

    def terms(self, tokens: LossInputs) -> tuple[Any, Any]:
        advantage = tokens.advantage
        loss, plain = _clipped(advantage, tokens.log_ratio.exp(), tokens.clip, tokens.clip)
        if tokens.dual_clip is not None:
            loss = loss.minimum(-advantage * tokens.dual_clip).where(advantage < 0, loss)
        return loss, loss != plain


@dataclass(kw_only=True)
class _Clipped(Loss):
    """PPO's clipped loss, with a bound for each side.

    Args:
        epsilon: How far below 1 the ratio counts; null for `model.loss.clip`.
        epsilon_high: How far above 1; null for as far as below.
    """

    epsilon: float | None = None
    epsilon_high: float | None = None

    def __post_init__(self) -> None:
        require_range(self, "epsilon", "epsilon_high")

    def terms(self, tokens: LossInputs) -> tuple[Any, Any]:
        below = tokens.clip if self.epsilon is None else self.epsilon
        above = below if self.epsilon_high is None else self.epsilon_high
        loss, plain = _clipped(tokens.advantage, self._log_ratio(tokens).exp(), below, above)
        return loss, loss != plain

    def _log_ratio(self, tokens: LossInputs) -> Any:
        return tokens.log_ratio


@dataclass(kw_only=True)
class GRPO(_Clipped):
    """The clipped loss, as a mean within each reply and then over replies."""

    reduction = "replies"


@dataclass(kw_only=True)
class DAPO(_Clipped):
    """The clipped loss with more room above, as a mean over all tokens."""

    epsilon_high: float | None = 0.28


@dataclass(kw_only=True)
class DrGRPO(_Clipped):
    """The clipped loss, divided by the replies' limit in place of their lengths."""

    reduction = "limit"


@dataclass(kw_only=True)
class GSPO(GRPO):
    """As `grpo`, with one ratio for a whole reply: the geometric mean of its tokens'."""

    epsilon: float | None = 3e-4
    epsilon_high: float | None = 4e-4

    def _log_ratio(self, tokens: LossInputs) -> Any:
        return tokens.reply_mean(tokens.log_ratio)


@dataclass(kw_only=True)
class CISPO(Loss):
    """Caps each token's ratio, and keeps its gradient.

    Args:
        epsilon_high: The cap.
    """

    epsilon_high: float = 5.0

    def __post_init__(self) -> None:
        require_positive(self, "epsilon_high")

    def terms(self, tokens: LossInputs) -> tuple[Any, Any]:
        ratio = tokens.log_ratio.detach().exp()
        weight = ratio.clamp(max=self.epsilon_high)
        return -weight * tokens.advantage * tokens.logprob, ratio > self.epsilon_high


@dataclass(kw_only=True)
class REC(Loss):
    """The policy gradient with no ratio, less the tokens that PPO would clip."""

    def terms(self, tokens: LossInputs) -> tuple[Any, Any]:
        moved = (tokens.log_ratio.detach().exp() - 1) * tokens.advantage.sign()
        return -tokens.advantage * tokens.logprob * (moved <= tokens.clip), moved > tokens.clip
