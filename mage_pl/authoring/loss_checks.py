"""The contract of a policy loss, on a few made-up replies."""

from typing import Any, get_args

from mage_pl.authoring.bench import Bench
from mage_pl.authoring.faults import Check, brief, require
from mage_pl.core.loss import Counterpart, LossInputs, Reduction

_REPLIES = [0, 0, 1, 2, 2, 2]
_ADVANTAGES = [1.0, 1.0, -2.0, -0.5, -0.5, -0.5]
_MOVED = [0.1, -0.3, 20.0, -20.0, 0.0, 2.0]  # no log-ratio lies beyond these


class LossChecks:
    def __init__(self, bench: Bench) -> None:
        self._loss, self._settings = bench.plugin, bench.config.model.loss

    def checks(self) -> dict[str, Check]:
        return {
            "a finite loss and gradient for each token": self._is_finite,
            "raises the chance of replies with an advantage": self._follows_advantages,
            "a reply's gradient does not depend on the others": self._ignores_neighbours,
        }

    def _is_finite(self) -> None:
        known = get_args(Reduction)
        wrong = f"`reduction` is {brief(self._loss.reduction)}"
        require(self._loss.reduction in known, wrong, f"Choose one of {', '.join(known)}.")
        known = (None, *get_args(Counterpart))
        wrong = f"`counterpart` is {brief(self._loss.counterpart)}"
        require(self._loss.counterpart in known, wrong, f"Choose one of {known}.")
        gradient = self._gradient(_MOVED, slice(None))
        mend = "Work on `log_ratio` where its exponential would overflow."
        require(bool(gradient.isfinite().all()), f"the gradient is {gradient.tolist()}", mend)

    def _follows_advantages(self) -> None:
        slopes = self._gradient([0.0] * len(_REPLIES), slice(None)).tolist()
        require(
            all(
                slope * advantage < 0 for slope, advantage in zip(slopes, _ADVANTAGES, strict=True)
            ),
            f"for the advantages {_ADVANTAGES} the gradient is {brief(slopes)}",
            "The loss is minimized: it should fall as a token with an advantage gets likelier.",
        )

    def _ignores_neighbours(self) -> None:
        together, alone = (self._gradient(_MOVED, part)[:2] for part in (slice(None), slice(2)))
        require(
            bool(together.allclose(alone)),
            f"beside other replies it is {together.tolist()}, and alone {alone.tolist()}",
            "Replies are split over passes and ranks at will. Leave means to `reduction`, and use "
            "`reply_mean` or `reply_sum` within a reply.",
        )

    def _gradient(self, moved: list[float], part: slice) -> Any:
        import torch

        old, advantage = -21.0, torch.tensor(_ADVANTAGES[part])
        logprob = (torch.tensor(moved[part]) + old).requires_grad_()
        clips, replies = (
            (self._settings.clip, self._settings.dual_clip),
            torch.tensor(_REPLIES[part]),
        )
        informed = torch.full_like(advantage, bool(self._loss.counterpart), dtype=torch.bool)
        taught = informed, informed * advantage  # a teacher agrees with the advantages
        inputs = LossInputs(logprob, logprob - old, advantage, replies, *clips, *taught)
        terms = self._loss.terms(inputs)
        shapes = [getattr(term, "shape", None) for term in terms] if type(terms) is tuple else []
        require(
            shapes == [logprob.shape] * 2 and terms[0].requires_grad and terms[0].isfinite().all(),
            f"`terms` gave {brief(terms)}",
            "Give two tensors with a value for each token: a finite loss that has a gradient, and "
            "whether it was clipped.",
        )
        return torch.autograd.grad(terms[0].sum(), logprob)[0]
