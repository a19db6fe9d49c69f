"""The sampler: it keeps vLLM's weights up to date, and asks it for replies."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from time import monotonic
from typing import Any

from mage_pl import (
    Completion,
    ConfigError,
    PolicySettings,
    Request,
    RunError,
    SamplerLost,
    Site,
    Sizes,
    require_positive,
)
from mage_pl.support import Tokens, allowed_after, user_path
from mage_plugins.samplers.faults import Passing
from mage_plugins.samplers.server import Server, T
from mage_plugins.samplers.vllm import replies, served
from mage_plugins.samplers.vllm.fleet import Fleet, OwnFleet
from mage_plugins.samplers.vllm.launch import MODEL, Launch
from mage_plugins.samplers.vllm.probe import Probe, Seen
from mage_plugins.samplers.vllm.transfer import Adapters, Direct, Files, Transfer

_IN_FLOAT32, _ROUNDED = 1e-3, 0.15  # tolerances, in nats a token
_BRIEF_SECONDS, _SECONDS_A_TOKEN = 60, 1


@dataclass(kw_only=True)
class VLLM(Launch, Server):
    """vLLM, which we start unless given a `url`. It is sent each new adapter, or all weights."""

    remote = True
    url: str | list[str] | None = None
    concurrency: int = 256
    adapter_dir: str | None = None  # for weights, read by the servers; else the temporary folder
    base_model: str | None = None  # the server's name for the policy's model, if it has another
    tolerance: float | None = None  # of the probe, in nats a token; null to go by the precision

    def __post_init__(self) -> None:
        Server.__post_init__(self)
        Launch.__post_init__(self)
        require_positive(self, "tolerance")
        if self.url == []:
            raise ConfigError("url lists no server; leave it out to have one started")
        if self.url and (self.placement, self.transfer) != ("shared", "files"):
            raise ConfigError("placement and transfer are for a server that we start: drop `url`")
        self._site, self._served, self._kept = Site(), MODEL, ExitStack()
        self._is_open = self._is_loaded = False

    def check(self, policy: PolicySettings) -> None:
        super().check(policy)
        if self.adapter_dir and not user_path(self.adapter_dir).is_dir():
            raise ConfigError(f"model.sampler.adapter_dir: {self.adapter_dir} is not a folder")
        if not self.url:
            self.interpreter()
        if self.transfer == "direct" and (policy.lora or not find_spec("vllm")):
            raise ConfigError(
                "model.sampler.transfer: `direct` is for all weights, and needs vLLM in the "
                "trainer's own environment; use `files`"
            )
        for url in self._urls():
            with self._connected():
                models = self._portal.call(self._send, url, "models", None, served.base_models)
            wanted = self.base_model or policy.name
            same = [name for root, name in models.items() if served.same_model(wanted, root)]
            if models and not same:
                raise ConfigError(
                    f"{url} serves {', '.join(models)}, and the model in training is {wanted}; "
                    "if they are the same, give the server's name as model.sampler.base_model"
                )
            self._served = same[0] if same else wanted

    def holds(self, sizes: Sizes) -> float:
        if self.url or self.placement != "shared":
            return 0
        return self.share * sizes.device if self._site.device is not None else sizes.weights

    def open(self, site: Site) -> None:
        self._site = site
        if not self.url:
            site.ranks.together(partial(self.require_devices, site))

    def load(self, policy: Any) -> None:
        if not self._is_loaded:
            super().load(policy)
            self._is_loaded = True
        if not self._is_open:
            self._prepare(policy)
        fleet, ranks = self._fleet, self._site.ranks
        fleet.wake(policy, self)
        self._transfer.send(policy)
        self._odds: dict[tuple[Tokens, Tokens], asyncio.Future[replies.Odds | None]] = {}
        seen = ranks.together(lambda: [self._portal.call(self._probed, url) for url in fleet.owned])
        self._probe.compare(policy, [one for theirs in seen for one in theirs])
        self._heard = monotonic()

    def unload(self) -> None:
        was_loaded, self._is_loaded = self._is_loaded, False
        super().unload()
        if was_loaded and self._is_open:
            with self._connected():
                self._fleet.rest(self)

    def close(self) -> None:
        self._is_open = False
        self._kept.close()

    def call(self, url: str, path: str, body: dict[str, Any], *, once: bool = False) -> None:
        if not once:
            self._portal.call(self._send, url, path, body, str)
            return
        try:
            self._portal.call(self._fetch, url, path, body, min(self.timeout, _BRIEF_SECONDS))
        except Passing as passing:
            raise RunError(f"{url}: {passing.fault}") from None

    def answers(self, url: str) -> bool:
        return self._portal.call(self._is_healthy, url)

    def _urls(self) -> list[str]:
        return [self.url] if isinstance(self.url, str) else list(self.url or ())

    def _prepare(self, policy: Any) -> None:
        site, parent = self._site, user_path(self.adapter_dir or ".").absolute()
        where = site, parent if self.adapter_dir else None
        self._fleet = fleet = Fleet(*where, self._urls()) if self.url else OwnFleet(*where, self)
        self._kept.callback(fleet.close)
        self._transfer: Transfer
        if policy.settings.lora:
            self._transfer = Adapters(fleet, self, of_part=bool(self.url) and policy.is_part)
        elif self.transfer == "files":
            self._transfer = Files(fleet, self, self._served)
        else:
            gpus = None if self.placement == "shared" else self.devices_per_server or 1
            self._transfer = Direct(fleet, self, self._served, gpus)
        self._kept.callback(self._tidy_up)
        exact = policy.dtype.itemsize == 4 and not self.url and site.device is None
        self._probe = Probe(policy, self.tolerance or (_IN_FLOAT32 if exact else _ROUNDED))
        self._is_open = True

    def _tidy_up(self) -> None:
        with self._connected():
            self._transfer.close()

    async def _probed(self, url: str) -> Seen:
        sampled = (self._sample(url, request) for request in self._probe.requests)
        return Seen.of(url, await asyncio.gather(*sampled))

    async def _in_turn(self, request: Request) -> Completion:
        """A meta-episode keeps its key, and so its server, which has its prompts in a cache."""
        url = self._fleet.urls[request.key % len(self._fleet.urls)]
        if request.choices:
            return await self._choose(url, request)
        async with self._slots:
            return await self._sample(url, request)

    async def _choose(self, url: str, request: Request) -> Completion:
        """Token by token: the server's own `choice` allows any spelling of a text in tokens."""
        ids: Tokens = ()
        logprobs: tuple[float, ...] = ()
        while allowed := allowed_after(request.choices, ids):
            token, logprob = allowed[0], 0.0
            if len(allowed) > 1:
                token, logprob = await self._draw(url, request, ids, allowed)
            ids, logprobs = (*ids, token), (*logprobs, logprob)
        return Completion(request.key, ids, logprobs, "stop")

    async def _draw(
        self, url: str, request: Request, so_far: Tokens, allowed: Tokens
    ) -> tuple[int, float]:
        """Equal questions are many, so one request for the odds serves them all."""
        if len(allowed) <= replies.MAX_LOGPROBS:
            known, question = self._odds, (request.prompt + so_far, allowed)
            if question not in known:
                known[question] = asyncio.ensure_future(self._ask_odds(url, *question))
            if odds := await known[question]:
                place, logprob = replies.draw(odds, request, len(so_far))
                return allowed[place], logprob
        body = replies.body(request, so_far, 1) | {"allowed_token_ids": allowed}
        async with self._slots:
            done = await self._ask(url, body, partial(replies.read, request.key))
        if done.ids[0] not in allowed:
            raise RunError(f"{url} ignored allowed_token_ids")
        return done.ids[0], done.logprobs[0]

    async def _ask_odds(self, url: str, prompt: Tokens, allowed: Tokens) -> replies.Odds | None:
        async with self._slots:
            body = replies.body_for_odds(prompt, allowed)
            return await self._ask(url, body, partial(replies.read_odds, allowed))

    async def _sample(self, url: str, request: Request) -> Completion:
        most = request.max_tokens
        body = replies.body(request, (), most) | {"stop_token_ids": sorted(request.stop)}
        done = await self._ask(url, body, partial(replies.read, request.key))
        if done.finish == "length" and len(done.ids) < most:
            raise ConfigError(
                f"{url} cut a reply at {len(done.ids)} of {most} tokens, after a prompt of "
                f"{len(request.prompt)}: raise its --max-model-len, or lower "
                "model.rollout.max_prompt_tokens or the reply's max_tokens"
            )
        return done

    async def _ask(self, url: str, body: dict[str, Any], read: Callable[[Any], T]) -> T:
        transfer = self._transfer
        transfer.in_use[model := transfer.model] += 1
        try:
            body |= {"model": model, "cache_salt": transfer.name}
            more = _SECONDS_A_TOKEN * body["max_tokens"]
            return await self._send(url, "completions", body, read, self.timeout + more)
        finally:
            transfer.in_use[model] -= 1

    async def _try(self, url: str, *more: Any) -> Any:
        try:
            return await super()._try(url, *more)
        except Passing as passing:
            if self.url or await self._is_healthy(url):
                raise
            raise SamplerLost(f"vLLM has died ({passing.fault:.200})") from None

    async def _is_healthy(self, url: str) -> bool:
        try:
            await self._fetch(url, "/health", None, _BRIEF_SECONDS)
        except (Passing, ConfigError):
            return False
        return True
