"""Samples for a queue of requests. Each step gives every running one its next token."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from itertools import accumulate
from operator import add

import torch
from torch import Tensor

from mage_pl.core.chance import uniform
from mage_pl.core.choices import allowed_after
from mage_pl.core.errors import ConfigError
from mage_pl.core.messages import Completion, Request, Tokens
from mage_pl.inference.caches import PrefixCache, RowCache
from mage_pl.model.logits import constrained, draw
from mage_pl.model.policy import Policy

_Rule = tuple[bool, float, float, int]  # whether it is constrained, temperature, top-p, top-k
_AHEAD = 512  # tokens of a reply for which room is kept; most end long before their limit


@dataclass
class _Running:
    request: Request
    ids: Tokens = ()
    logprobs: list[float] = field(default_factory=list)
    allowed: Tokens = ()

    def __post_init__(self) -> None:
        self._take_forced()

    @property
    def stopped(self) -> bool:
        if self.request.choices:
            return not self.allowed
        return bool(self.ids) and self.ids[-1] in self.request.stop

    @property
    def begun(self) -> Tokens:
        """What it needs in the cache to start, or to go on after it was put back."""
        return self.request.prompt + (() if self.request.choices else self.ids)

    def take(self, token: int, logprob: float) -> None:
        self.ids += (token,)
        self.logprobs.append(logprob)
        self._take_forced()

    def _take_forced(self) -> None:
        """A token with no alternative is certain, and needs no logits."""
        while self.request.choices:
            self.allowed = allowed_after(self.request.choices, self.ids)
            if len(self.allowed) != 1:
                return
            self.ids += self.allowed
            self.logprobs.append(0.0)


class Engine:
    """Serves one set of weights: what it caches is stale after an update."""

    def __init__(
        self, policy: Policy, cache_tokens: int, batch_tokens: int, pack_weights: bool = True
    ) -> None:
        self._policy, self._cache_tokens = policy, cache_tokens
        self._backend = policy.backend
        if pack_weights:
            self._backend.pack()
        self._cache = (
            PrefixCache(policy, batch_tokens, self._backend)
            if policy.uses_tree
            else RowCache(policy, batch_tokens)
        )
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

    @torch.no_grad()
    def step(self) -> list[Completion]:
        if self._is_crowded():
            self._put_back()
        else:
            self._admit()
        askers: dict[Tokens, list[_Running]] = defaultdict(list)
        for one in self._running:
            if not one.stopped:
                askers[one.request.prompt + one.ids].append(one)
        with self._backend.packed():
            for sequences, logits in self._cache.logits(list(askers)):
                _sample(logits, [askers[ids] for ids in sequences])
        return self._finish()

    def _is_crowded(self) -> bool:
        """Whether replies have outgrown the room that was kept for them."""
        running = self._running
        full = len(running) > 1 and len(self._cache) + len(running) > self._cache_tokens
        return full and any(one.request.max_tokens > _AHEAD and _reserve(one) for one in running)

    def _put_back(self) -> None:
        """Drop what is done from the cache, and let the newest requests wait if they must."""
        begun = [one.begun for one in self._running]
        needs = map(add, self._cache.sizes(begun), accumulate(map(_reserve, self._running)))
        count = max(sum(need <= self._cache_tokens for need in needs), 1)
        self._waiting.extendleft(reversed(self._running[count:]))
        del self._running[count:]
        self._cache.keep(begun[:count], sum(map(len, begun[:count])))

    def _admit(self) -> None:
        """Start as many waiting requests as the cache has room for, and at least one."""
        if not self._running and len(self._cache) > self._cache_tokens // 2:
            self._make_room()
        room = self._cache_tokens - len(self._cache)
        room -= sum(_reserve(one) for one in self._running)
        counted: set[Tokens] = set()
        while self._waiting:
            prompt = self._waiting[0].begun
            room -= _reserve(self._waiting[0])
            room -= 0 if prompt in counted else self._cache.missing(prompt)
            if room < 0 and self._running:
                break
            counted.add(prompt)
            self._running.append(self._waiting.popleft())

    def _make_room(self) -> None:
        """If the next requests do not fit, drop all but what they will read."""
        half, need = self._cache_tokens // 2, 0
        prompts: dict[Tokens, int] = {}
        for one in self._waiting:
            if (prompt := one.begun) not in prompts:
                prompts[prompt] = self._cache.missing(prompt)
                need += prompts[prompt]
            if (need := need + _reserve(one)) > half:
                break
        if len(self._cache) + need > self._cache_tokens:
            self._cache.keep(list(prompts), max(self._cache_tokens - need, half))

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
    """The cache that a reply may soon fill. Choices are short and shared, so count nothing."""
    return 0 if one.request.choices else min(one.request.max_tokens - len(one.ids), _AHEAD)


def _sample(logits: Tensor, askers: list[list[_Running]]) -> None:
    """Give a token to every request that waits on a row of the logits."""
    sites: dict[_Rule, dict[tuple[int, Tokens], list[_Running]]] = defaultdict(dict)
    for row, ones in enumerate(askers):
        for one in ones:
            request = one.request
            rule = bool(one.allowed), request.temperature, request.top_p, request.top_k
            sites[rule].setdefault((row, one.allowed), []).append(one)
    for rule, own in sites.items():
        rows, allowed = zip(*own, strict=True)
        if rule[0]:
            part = constrained(logits, rows, allowed)[0]
        else:
            part = logits if len(rows) == len(logits) else logits[list(rows)]
        numbers = torch.tensor([n for n, ones in enumerate(own.values()) for _ in ones])
        ones = [one for ones in own.values() for one in ones]
        draws = [uniform(one.request.seed, len(one.ids)) for one in ones]
        drawn = draw(part, numbers, torch.tensor(draws, dtype=torch.float64), *rule[1:])
        for one, column, logprob in zip(ones, *drawn, strict=True):
            one.take(one.allowed[column] if one.allowed else column, logprob)
