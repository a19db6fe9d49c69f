"""The plugin kind for policy losses. Its values are torch's tensors, and it imports no torch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

Tensor = Any
Reduction = Literal["tokens", "replies", "limit"]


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
    """

    logprob: Tensor
    log_ratio: Tensor
    advantage: Tensor
    reply: Tensor
    clip: float
    dual_clip: float | None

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
    """

    reduction: Reduction = "tokens"

    @abstractmethod
    def terms(self, tokens: LossInputs) -> tuple[Tensor, Tensor]:
        """For each token: its loss, and whether that was clipped."""
