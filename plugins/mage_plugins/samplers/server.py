"""What samplers behind HTTP share: bounded concurrency, retries, the key, and clear errors."""

import asyncio
import json
import logging
import os
import random
import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, TypeVar
from urllib.parse import urlsplit

import tenacity

from mage_pl import (
    Completion,
    ConfigError,
    PolicySettings,
    Request,
    RunError,
    Sampler,
    require_positive,
    require_range,
)
from mage_plugins.samplers import faults
from mage_plugins.samplers.faults import Passing, Withheld

log = logging.getLogger(__name__)
MAX_BODY_BYTES = 2**26
MAX_PAUSE_SECONDS = 3600
_POLL_SECONDS, _LONG_PAUSE_SECONDS, _LONG_SILENCE_SECONDS = 0.05, 3, 60
_BUSY = 8  # times the pause, so that the default tries outlast a limit that counts by the minute
T = TypeVar("T")
_Body = dict[str, Any] | None


@dataclass(kw_only=True)
class Server(Sampler):
    """A sampler whose `url` is the base of an OpenAI-style API, which usually ends in /v1."""

    api_key_env: str | None = None  # the name of the variable that holds the key
    concurrency: int = 16  # requests in flight, for each rank
    timeout: float = 600.0  # seconds, for each try
    retries: int = 5
    backoff: float = 0.5  # pauses between tries double from this; Retry-After overrides them

    def __post_init__(self) -> None:
        require_positive(self, "concurrency", "timeout")
        require_range(self, "retries", "backoff")
        for parts in map(urlsplit, self._urls()):
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ConfigError("url must look like http://HOST:PORT/v1")
            if "@" in parts.netloc or parts.query:
                raise ConfigError(
                    "url is saved with the run: put a key in the `api_key_env` variable"
                )
        if self.api_key_env and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            raise ConfigError("api_key_env must be the name of a variable, not the key itself")
        self._held, self._quiet_until = ExitStack(), 0.0

    def check(self, policy: PolicySettings) -> None:
        self._key()

    def load(self, policy: Any) -> None:
        self._slots = asyncio.Semaphore(self.concurrency)
        self._done: SimpleQueue[Future[Completion]] = SimpleQueue()
        self._heard = monotonic()
        self._held.enter_context(self._connected())

    def submit(self, request: Request) -> None:
        self._portal.start_task_soon(self._in_turn, request).add_done_callback(self._done.put)

    def poll(self) -> list[Completion]:
        try:
            done = self._done.get(timeout=_POLL_SECONDS)
        except Empty:
            if (silence := monotonic() - self._heard) > _LONG_SILENCE_SECONDS:
                who = ", ".join(self._urls()) or "the server"
                self._announce(f"{who}: no reply for {silence:.0f} s; still waiting", self.timeout)
            return []
        self._heard = monotonic()
        return [done.result()]

    def unload(self) -> None:
        self._held.close()

    @abstractmethod
    def _urls(self) -> list[str]:
        """Those that the config names."""

    @abstractmethod
    async def _in_turn(self, request: Request) -> Completion:
        """The reply, asked for while one of `_slots` is held."""

    @contextmanager
    def _connected(self) -> Iterator[None]:
        import openai  # slow to import, and `mage plugins` does without it
        from anyio.from_thread import start_blocking_portal

        hooks: Any = {"request": [self._sign], "response": [_bound]}
        http = openai.DefaultAsyncHttpxClient(
            follow_redirects=False,
            event_hooks=hooks,
            trust_env=bool(self._urls()),  # no proxy stands before a server that we started
        )
        self._client = openai.AsyncOpenAI(
            base_url="", api_key="none", max_retries=0, timeout=None, http_client=http
        )
        with start_blocking_portal() as self._portal:
            try:
                yield
            finally:
                self._portal.call(self._client.close)
                self._portal.call(self._portal.stop, True)  # cancels what is left

    async def _sign(self, request: Any) -> None:
        """Write every header anew: the client adds some from OPENAI_* variables."""
        key, size = self._key(), str(len(request.content))
        request.headers.clear()
        request.headers.update({"Host": request.url.netloc.decode(), "Content-Length": size})
        request.headers.update({"Content-Type": "application/json", "User-Agent": "mage-pl"})
        request.headers.update({"Authorization": f"Bearer {key}"} if key else {})

    def _key(self) -> str:
        if not self.api_key_env:
            return ""
        key = os.environ.get(self.api_key_env, "").strip()
        if not re.fullmatch(r"[!-~]+", key):  # the name is not repeated: it may be a pasted key
            raise ConfigError("the variable that model.sampler.api_key_env names holds no key")
        return key

    def _masked(self, text: str) -> str:
        return text.replace(self._key(), "***") if self.api_key_env else text

    def _announce(self, wait: str, seconds: float) -> None:
        """Once, and not for every request that waits."""
        if monotonic() >= self._quiet_until:
            self._quiet_until = monotonic() + seconds
            log.warning("%s", self._masked(wait))

    async def _send(
        self, url: str, path: str, body: _Body, read: Callable[[Any], T], seconds: float = 0
    ) -> T:
        """What `read` makes of the JSON that comes back. An odd reply is asked for again."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Passing),
            stop=tenacity.stop_after_attempt(self.retries + 1),
            wait=self._pause,
            before_sleep=partial(self._before_pause, url),
            reraise=True,
        )
        try:
            return await retrying(self._try, url, path, body, read, seconds or self.timeout)
        except Withheld:
            raise
        except Passing as last:
            tries = f"{self.retries + 1} {'tries' if self.retries else 'try'}"
            raise RunError(f"{url}: {self._masked(last.fault)}, after {tries}") from None

    def _pause(self, state: Any) -> float:
        met: Passing = state.outcome.exception()
        doubled: float = 2 ** min(state.attempt_number - 1, 30) + random.random()
        own = min(self.backoff * doubled * (_BUSY if met.busy else 1), MAX_PAUSE_SECONDS)
        return own if met.pause is None else met.pause

    def _before_pause(self, url: str, state: Any) -> None:
        fault, pause = state.outcome.exception().fault, state.upcoming_sleep
        if pause > MAX_PAUSE_SECONDS:
            raise RunError(f"{url} asks us to wait {pause:,.0f} s, over an hour ({fault})")
        if pause >= _LONG_PAUSE_SECONDS:
            self._announce(f"{url}: {fault}; waiting {pause:,.0f} s to try again", pause)

    async def _try(
        self, url: str, path: str, body: _Body, read: Callable[[Any], T], seconds: float
    ) -> T:
        text = (await self._fetch(url, path, body, seconds)).decode("utf-8-sig", "replace")
        try:
            answer = json.loads(text, strict=False)
        except (ValueError, RecursionError):
            answer = text
        try:
            return read(answer)
        except (LookupError, TypeError, ValueError, AttributeError):
            fault = "is not JSON" if answer is text else "lacks a field, or has an odd one"
            raise Passing(f"the reply to {path} {fault}: {self._masked(text)[:300]!r}") from None

    async def _fetch(self, url: str, path: str, body: _Body, seconds: float) -> bytes:
        """A path that starts with a slash lies beside /v1, and any other within it."""
        import openai

        base = url.rstrip("/")
        address = base.removesuffix("/v1") + path if path[0] == "/" else f"{base}/{path}"
        try:
            async with asyncio.timeout(seconds):
                if body is None:
                    return await self._client.get(address, cast_to=bytes)
                return await self._client.post(address, cast_to=bytes, body=body)
        except TimeoutError:
            raise Passing(f"no answer within {seconds:g} s") from None
        except openai.APIConnectionError as error:
            if isinstance(error.__cause__, Passing):
                raise error.__cause__ from None
            raise Passing(f"no connection, or one that broke ({error.__cause__!r:.200})") from None
        except openai.APIStatusError as error:
            got, model = error.response, (body or {}).get("model")
            said = url, got.status_code, got.headers, self._masked(got.text)
            raise faults.of_status(*said, key=bool(self.api_key_env), model=model) from None


async def _bound(response: Any) -> None:
    """Stop reading a body that passes the limit, once unpacked. The client has no such setting."""
    chunks = response.aiter_bytes

    async def bounded(*args: Any) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in chunks(*args):
            if (size := size + len(chunk)) > MAX_BODY_BYTES:
                raise Passing(f"the reply is too large: the limit is {MAX_BODY_BYTES >> 20} MiB")
            yield chunk

    response.aiter_bytes = bounded
