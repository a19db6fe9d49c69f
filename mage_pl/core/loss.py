"""The plugin kind for policy losses. Its values are torch's tensors, and it imports no torch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

Tensor = Any
Reduction = Literal["tokens", "replies", "limit"]
Counterpart = Literal["without_hint", "with_hint", "with_memory"]


@dataclass(frozen=True)
class LossInputs:
    """The sampled tokens of some replies. Each tensor has one value for each token.

    Attributes:
        logprob: Under the present weights. It has a gradient.
        log_ratio: That, less the log-probability under the weights that played.
        advantage: That of the token's turn, times the correction for the sampler's mismatch.
        reply: The number of the token's reply.
        clip: `model.loss.clip`.
        dual_clip: `model.loss.dual_clip`.
        informed: Whether the token's turn has a `Loss.counterpart`.
        lift: What the hint or the memory added to its log-probability as the step began; else 0.
    """

    logprob: Tensor
    log_ratio: Tensor
    advantage: Tensor
    reply: Tensor
    clip: float
    dual_clip: float | None
    informed: Tensor = None
    lift: Tensor = None

    def reply_sum(self, values: Tensor) -> Tensor:
        """For each token, the sum of `values` over its reply."""
        return values.new_zeros(len(values)).index_add(0, self.reply, values)[self.reply]

    def reply_mean(self, values: Tensor) -> Tensor:
        return self.reply_sum(values) / self.reply_sum(values.new_ones(len(values)))


class Loss(ABC):
    """What the policy's gradient is. The terms for entropy and KL are added to it.

    Attributes:
        reduction: An update's loss is the mean over all its `tokens`; or over its `replies` of
            each one's mean; or the sum over tokens, divided by the replies times their `limit`.
        counterpart: A second prompt for each turn. `without_hint`: the agent plays with the hint.
            `with_hint`: it plays without. `with_memory`: the first episode's moves, with what the
            last one remembered. It is always the prompt that knows less that is trained.
        teacher_rate: `lift` is measured with a moving average of the weights, which takes this
            share of them at each step: 1 is the present weights, and 0 those of the first step.
    """

    reduction: Reduction = "tokens"
    counterpart: Counterpart | None = None
    teacher_rate: float = 1.0

    @abstractmethod
    def terms(self, tokens: LossInputs) -> tuple[Tensor, Tensor]:
        """For each token: its loss, and whether that was clipped."""
