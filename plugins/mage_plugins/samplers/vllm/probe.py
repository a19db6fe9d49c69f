"""After a transfer: does each server give the trainer's log-probabilities?"""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from mage_pl import Completion, Request, RunError
from mage_pl.support import Tokens

_TEXT = "Some say that a green river met seven old kings, who then sold it"
_PROMPTS, _TOKENS = 8, 3
_MOVED = 1e-3  # nats by which the trainer must have changed for a server that has not to be stale


class Seen(NamedTuple):
    """What a server sampled, after each prompt."""

    url: str
    replies: tuple[tuple[Tokens, tuple[float, ...]], ...]

    @classmethod
    def of(cls, url: str, done: Sequence[Completion]) -> "Seen":
        return cls(url, tuple((one.ids, one.logprobs) for one in done))


class Probe:
    """It samples as training does, so it also meets a stale cache or an unknown adapter."""

    def __init__(self, policy: Any, tolerance: float) -> None:
        ids = tuple(policy.tokenizer(_TEXT, add_special_tokens=False).input_ids)
        ends = sorted({max(len(ids) * (n + 1) // _PROMPTS, 1) for n in range(_PROMPTS)})
        self.requests = [Request(0, ids[:end], end, _TOKENS, policy.chat.stop) for end in ends]
        self._tolerance = tolerance
        self._before: dict[Seen, list[float]] = {}

    def compare(self, policy: Any, servers: Sequence[Seen]) -> None:
        """Every rank makes the same passes, as FSDP needs."""
        before, self._before = self._before, {}
        for seen in servers:
            self._before[seen] = ours = self._scored(policy, seen)
            gap = _gap(ours, [value for _, logprobs in seen.replies for value in logprobs])
            if not gap <= self._tolerance:
                raise RunError(
                    f"after the weights were sent, {seen.url} differs from the trainer by "
                    f"{gap:.2g} nats a token, where model.sampler.tolerance allows "
                    f"{self._tolerance:g}: it does not run the model in training"
                )
            if seen in before and (moved := _gap(ours, before[seen])) > _MOVED:
                raise RunError(
                    f"after the weights were sent, {seen.url} answers exactly as before, though "
                    f"the trainer has moved by {moved:.2g} nats a token: it did not take them"
                )

    def _scored(self, policy: Any, seen: Seen) -> list[float]:
        import torch

        pairs = [(r.prompt, ids) for r, (ids, _) in zip(self.requests, seen.replies, strict=True)]
        sites = [(n, len(p) + k - 1) for n, (p, ids) in enumerate(pairs) for k in range(len(ids))]
        with torch.no_grad():
            logits = policy.row_logits([prompt + ids for prompt, ids in pairs], sites)
        logprobs, tokens = logits.float().log_softmax(-1), [t for _, ids in pairs for t in ids]
        if logprobs.isnan().any():
            raise RunError("the model's logits are not finite")
        if max(tokens) >= logprobs.shape[1]:
            raise RunError(f"{seen.url} runs a model with other tokens than the one in training")
        return list(logprobs.cpu()[range(len(tokens)), tokens].tolist())


def _gap(first: Sequence[float], second: Sequence[float]) -> float:
    return fmean(abs(a - b) for a, b in zip(first, second, strict=True))
