"""Losses that move what a hint or a note gives into the weights."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from mage_pl import LossInputs, require_range
from mage_plugins.losses import PPO

_MAX_RATIO = 2.0  # the most that a reused sample counts for


@dataclass(kw_only=True)
class OffContext(PPO):
    """Off-Context GRPO: sample with the hint, train without it, and correct by importance.

    Args:
        least: The smallest weight of a token.
        most: The largest. With 0 and a large number here, the correction is not clamped.
    """

    counterpart = "without_hint"
    least: float = 0.01
    most: float = 1.0

    def __post_init__(self) -> None:
        require_range(self, "least", high=1)
        require_range(self, "most", low=1)

    def terms(self, tokens: LossInputs) -> tuple[Any, Any]:
        weight = (-tokens.lift).exp().clamp(self.least, self.most)
        return super().terms(replace(tokens, advantage=weight * tokens.advantage))


@dataclass(kw_only=True)
class Distill(PPO):
    """Self-distillation: the model with its memory or a hint teaches the model without.

    Args:
        knows: What the teacher has, and the student has not.
        weight: Of distillation, in a turn that has a teacher; the rest is PPO's loss.
        untaught: The weight of PPO's loss in the other turns.
        teacher_rate: How fast the teacher's weights follow the student's; 0 holds them still. At 1
            the student teaches itself its own errors, and may collapse.
    """

    knows: Literal["memory", "hint"] = "memory"
    weight: float = 1.0
    untaught: float = 1.0
    teacher_rate: float = 0.05

    def __post_init__(self) -> None:
        require_range(self, "weight", "teacher_rate", high=1)
        require_range(self, "untaught")
        self.counterpart = "with_memory" if self.knows == "memory" else "with_hint"

    def terms(self, tokens: LossInputs) -> tuple[Any, Any]:
        policy, clipped = super().terms(tokens)
        moved = tokens.log_ratio.detach()
        taught = moved.exp().clamp(max=_MAX_RATIO) * (moved - tokens.lift) * tokens.logprob
        mixed = self.weight * taught + (1 - self.weight) * policy
        return mixed.where(tokens.informed, self.untaught * policy), clipped
