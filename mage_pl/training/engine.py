"""Samples for a queue of requests. Each step gives every running one its next token."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mage_pl.chance import uniform
from mage_pl.choices import allowed_after
from mage_pl.errors import ConfigError, RunError
from mage_pl.training.caches import PrefixCache, RowCache
from mage_pl.training.policy import Policy
from mage_pl.types import Completion, Request, Tokens

_Rule = tuple[Tokens, float, float, int]  # allowed tokens, temperature, top-p, top-k


@dataclass
class _Running:
    request: Request
    ids: Tokens = ()
    logprobs: list[float] = field(default_factory=list)

    @property
    def allowed(self) -> Tokens:
        return allowed_after(self.request.choices, self.ids) if self.request.choices else ()

    @property
    def stopped(self) -> bool:
        if self.request.choices:
            return not self.allowed
        return bool(self.ids) and self.ids[-1] in self.request.stop

    def take(self, token: int, logprob: float) -> None:
        self.ids += (token,)
        self.logprobs.append(logprob)

    def take_forced(self) -> None:
        """A token with no alternative is certain, and needs no logits."""
        while len(allowed := self.allowed) == 1:
            self.take(allowed[0], 0.0)


class Engine:
    """Serves one set of weights: what it caches is stale after an update."""

    def __init__(self, policy: Policy, cache_tokens: int, batch_tokens: int) -> None:
        self._policy, self._cache_tokens = policy, cache_tokens
        kind = PrefixCache if policy.uses_tree else RowCache
        self._new_cache = lambda: kind(policy, batch_tokens)
        self._cache = self._new_cache()
        self._waiting: deque[_Running] = deque()
        self._running: list[_Running] = []

    def submit(self, request: Request) -> None:
        context = self._policy.context
        if len(request.prompt) + request.max_tokens > context:
            raise ConfigError(
                f"a prompt of {len(request.prompt)} tokens and a reply of {request.max_tokens} do "
                f"not fit the model's context of {context}; lower model.rollout.max_prompt_tokens "
                "or the reply's max_tokens"
            )
        self._waiting.append(_Running(request))
        self._waiting[-1].take_forced()

    @torch.no_grad()
    def step(self) -> list[Completion]:
        self._admit()
        askers: dict[Tokens, dict[_Rule, list[_Running]]] = defaultdict(lambda: defaultdict(list))
        for one in self._running:
            if not one.stopped:
                request = one.request
                rule = one.allowed, request.temperature, request.top_p, request.top_k
                askers[request.prompt + one.ids][rule].append(one)
        for sequences, logits in self._cache.logits(list(askers)):
            for ids, row in zip(sequences, logits, strict=True):
                for rule, ones in askers[ids].items():
                    draws = [uniform(one.request.seed, len(one.ids)) for one in ones]
                    for one, drawn in zip(ones, _sample(row, rule, draws), strict=True):
                        one.take(*drawn)
                        one.take_forced()
        return self._finish()

    def _admit(self) -> None:
        """Start as many waiting requests as the cache has room for, and at least one."""
        if not self._running and len(self._cache) > self._cache_tokens // 2:
            self._cache = self._new_cache()
        room = self._cache_tokens - len(self._cache)
        room -= sum(_reserve(one) for one in self._running)
        counted: set[Tokens] = set()
        while self._waiting:
            prompt = self._waiting[0].request.prompt
            room -= _reserve(self._waiting[0])
            room -= 0 if prompt in counted else self._cache.missing(prompt)
            if room < 0 and self._running:
                break
            counted.add(prompt)
            self._running.append(self._waiting.popleft())

    def _finish(self) -> list[Completion]:
        running, self._running, done = self._running, [], []
        for one in running:
            stopped = one.stopped
            if stopped or len(one.ids) >= one.request.max_tokens:
                logprobs = tuple(one.logprobs)
                done.append(
                    Completion(one.request.key, one.ids, logprobs, "stop" if stopped else "length")
                )
            else:
                self._running.append(one)
        return done


def _reserve(one: _Running) -> int:
    """The cache that a reply may yet fill. Choices are short and shared, so they count nothing."""
    return 0 if one.request.choices else one.request.max_tokens - len(one.ids)


def _sample(logits: Tensor, rule: _Rule, draws: list[float]) -> list[tuple[int, float]]:
    """For each uniform draw, a token and its log-probability."""
    allowed, temperature, top_p, top_k = rule
    logits = logits[list(allowed)] if allowed else logits
    logprobs = torch.log_softmax(logits.float() / (temperature or 1.0), -1).cpu().numpy()
    if np.isnan(logprobs).any():
        raise RunError("the model's logits are not finite")
    if temperature == 0:
        picks = np.full(len(draws), logprobs.argmax())
    else:
        bounds = np.cumsum(_truncated(np.exp(logprobs), top_p, top_k), dtype=np.float64)
        picks = np.searchsorted(bounds, np.multiply(draws, bounds[-1]), side="right")
    tokens = np.take(allowed, picks) if allowed else picks
    return list(zip(tokens.tolist(), logprobs[picks].tolist(), strict=True))


def _truncated(chances: NDArray[np.float32], top_p: float, top_k: int) -> NDArray[np.float32]:
    if top_p == 1 and not top_k:
        return chances
    likeliest = torch.topk(torch.from_numpy(chances), min(top_k or len(chances), len(chances)))
    values, indices = likeliest.values.numpy(), likeliest.indices.numpy()
    before = np.cumsum(values, dtype=np.float64) - values
    kept = indices[before < top_p * values.sum(dtype=np.float64)]
    truncated = np.zeros_like(chances)
    truncated[kept] = chances[kept]
    return truncated
