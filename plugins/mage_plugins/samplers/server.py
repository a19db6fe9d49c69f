"""What samplers behind HTTP share: bounded concurrency, retries, the key, and clear errors."""

import asyncio
import json
import os
import random
import re
from abc import abstractmethod
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from queue import Empty, SimpleQueue
from time import time
from typing import Any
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

_TOO_LONG = re.compile(r"context.(length|window|size)|max_model_len|model length|too long", re.I)
_POLL_SECONDS = 0.05


@dataclass
class Passing(Exception):
    """A fault that another try may not meet. `pause` is the wait that the server asks for."""

    fault: str
    pause: float | None = None


@dataclass(kw_only=True)
class Server(Sampler):
    """A sampler at `url`, the base of an OpenAI-style API, which usually ends in /v1."""

    url: str
    api_key_env: str | None = None  # the name of the variable that holds the key
    concurrency: int = 16  # requests in flight, for each rank
    timeout: float = 600.0  # seconds, for each try
    retries: int = 5
    backoff: float = 0.5  # pauses between tries double from this; Retry-After overrides them

    def __post_init__(self) -> None:
        require_positive(self, "concurrency", "timeout")
        require_range(self, "retries", "backoff")
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ConfigError("url must look like http://HOST:PORT/v1")
        if "@" in parts.netloc or parts.query:
            raise ConfigError("url is saved with the run: put a key in the `api_key_env` variable")
        if self.api_key_env and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            raise ConfigError("api_key_env must be the name of a variable, not the key itself")
        self._held = ExitStack()

    def check(self, policy: PolicySettings) -> None:
        self._key()

    def load(self, policy: Any) -> None:
        import openai  # slow to import, and `mage plugins` does without it
        from anyio.from_thread import start_blocking_portal

        hooks = {"request": [self._sign]}
        http = openai.DefaultAsyncHttpxClient(follow_redirects=False, event_hooks=hooks)
        self._client = openai.AsyncOpenAI(
            base_url=self.url, api_key="none", max_retries=0, timeout=None, http_client=http
        )
        self._slots = asyncio.Semaphore(self.concurrency)
        self._done: SimpleQueue[Future[Completion]] = SimpleQueue()
        self._portal = self._held.enter_context(start_blocking_portal())
        self._held.callback(self._portal.call, self._portal.stop, True)  # cancels what is left
        self._held.callback(self._portal.call, self._client.close)

    def submit(self, request: Request) -> None:
        self._portal.start_task_soon(self._in_turn, request).add_done_callback(self._done.put)

    def poll(self) -> list[Completion]:
        try:
            return [self._done.get(timeout=_POLL_SECONDS).result()]
        except Empty:
            return []
        except (LookupError, TypeError) as error:
            raise RunError(f"{self.url} sent a reply that lacks a field: {error!r}") from error

    def unload(self) -> None:
        self._held.close()

    @abstractmethod
    async def _complete(self, request: Request) -> Completion: ...

    async def _in_turn(self, request: Request) -> Completion:
        async with self._slots:
            return await self._complete(request)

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

    async def _json(self, path: str, body: dict[str, Any] | None = None) -> Any:
        answer = await self._send(path, body)
        with suppress(ValueError):
            return json.loads(answer)
        raise RunError(f"{self.url} did not answer {path} with JSON")

    async def _send(self, path: str, body: dict[str, Any] | None = None) -> Any:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Passing),
            stop=tenacity.stop_after_attempt(self.retries + 1),
            wait=self._pause,
            reraise=True,
        )
        try:
            return await retrying(self._try, path, body)
        except Passing as last:
            raise RunError(f"{self.url}: {last.fault}, after {self.retries + 1} tries") from None

    def _pause(self, state: Any) -> float:
        asked: float | None = state.outcome.exception().pause
        doubled: float = self.backoff * (2 ** (state.attempt_number - 1) + random.random())
        return doubled if asked is None else asked

    async def _try(self, path: str, body: dict[str, Any] | None) -> Any:
        import openai

        try:
            async with asyncio.timeout(self.timeout):
                if body is None:
                    return await self._client.get(path, cast_to=bytes)
                return await self._client.post(path, cast_to=bytes, body=body)
        except TimeoutError:
            raise Passing(f"no answer within {self.timeout:g} s") from None
        except openai.APIConnectionError:
            raise Passing("no connection") from None
        except openai.APIStatusError as error:
            raise self._explained(error.response, (body or {}).get("model")) from None

    def _explained(self, response: Any, model: str | None) -> Exception:
        url, status, key = self.url, response.status_code, self._key()
        said = response.text.replace(key, "***") if key else response.text
        said = f"HTTP {status}: {said[:500]!r}"
        if status in (401, 403):
            fault = "refused the key in api_key_env" if key else "wants a key: set api_key_env"
            return ConfigError(f"{url} {fault} (HTTP {status})")
        if status in (408, 409, 429) or status >= 500:
            return Passing(said, _retry_after(response.headers.get("retry-after", "")))
        if status == 413 or _TOO_LONG.search(said):
            return ConfigError(
                f"a prompt is too long for the model at {url}; lower "
                f"model.rollout.max_prompt_tokens or the reply's max_tokens ({said})"
            )
        if model and (status == 404 or "model" in said.lower()):
            return ConfigError(f"{url} does not serve the model '{model}' as asked ({said})")
        return ConfigError(f"{url} refused the request ({said})")


def _retry_after(header: str) -> float | None:
    with suppress(ValueError):
        return max(parsedate_to_datetime(header).timestamp() - time(), 0)
    return float(header) if re.fullmatch(r"\d{1,9}(\.\d+)?", header) else None
