"""What samplers behind HTTP share: bounded concurrency, retries, the key, and clear errors."""

import os
import re
from abc import abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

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

if TYPE_CHECKING:  # slow to import, and `mage plugins` does without it
    import requests

_PASSING_FAULTS = (408, 429, 500, 502, 503, 504)
_TOO_LONG = re.compile(r"context.(length|window|size)|max_model_len|model length|too long", re.I)
_POLL_SECONDS = 0.05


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
        self._session = self._held.enter_context(self._connect())
        self._todo: SimpleQueue[Request | None] = SimpleQueue()
        self._done: SimpleQueue[Completion | Exception] = SimpleQueue()
        self._over = Event()
        # Daemons, as a pool's threads are not: a stalled request must not hold up the exit.
        for _ in range(self.concurrency):
            Thread(
                target=self._work, args=(self._todo, self._done, self._over), daemon=True
            ).start()
            self._held.callback(self._todo.put, None)

    def submit(self, request: Request) -> None:
        self._todo.put(request)

    def poll(self) -> list[Completion]:
        try:
            done = self._done.get(timeout=_POLL_SECONDS)
        except Empty:
            return []
        if isinstance(done, LookupError | TypeError):
            raise RunError(f"{self.url} sent a reply that lacks a field: {done!r}") from done
        if isinstance(done, Exception):
            raise done
        return [done]

    def unload(self) -> None:
        self._over.set()
        self._held.close()

    def _work(
        self,
        todo: SimpleQueue[Request | None],
        done: SimpleQueue[Completion | Exception],
        over: Event,
    ) -> None:
        while (request := todo.get()) and not over.is_set():
            try:
                done.put(self._complete(request))
            except Exception as error:
                done.put(error)

    @abstractmethod
    def _complete(self, request: Request) -> Completion: ...

    def _connect(self) -> "requests.Session":
        from mage_plugins.samplers.connection import connect

        return connect(
            key=self._key,
            size=self.concurrency,
            retries=self.retries,
            backoff=self.backoff,
            passing=_PASSING_FAULTS,
        )

    def _key(self) -> str:
        if not self.api_key_env:
            return ""
        key = os.environ.get(self.api_key_env, "").strip()
        if not re.fullmatch(r"[!-~]+", key):  # the name is not repeated: it may be a pasted key
            raise ConfigError("the variable that model.sampler.api_key_env names holds no key")
        return key

    def _json(self, path: str, body: dict[str, Any] | None = None) -> Any:
        response = self._send(path, body)
        try:
            return response.json()
        except ValueError:
            raise RunError(f"{self.url} did not answer {path} with JSON") from None

    def _send(self, path: str, body: dict[str, Any] | None = None) -> "requests.Response":
        from requests import RequestException

        url, tries = f"{self.url.rstrip('/')}/{path}", f"{self.retries + 1} tries"
        try:
            response = self._session.request(
                "GET" if body is None else "POST",
                url,
                json=body,
                timeout=self.timeout,
                allow_redirects=False,
            )
        except RequestException as error:
            slow = "timed out" in str(error)
            fault = f"no answer within {self.timeout:g} s" if slow else "no connection"
            raise RunError(f"{url}: {fault}, after {tries}") from None
        status = response.status_code
        if status < 300:
            return response
        said = response.text.replace(self._key(), "***") if self._key() else response.text
        said = f"HTTP {status}: {said[:500]!r}"
        if status in (401, 403):
            fault = (
                "refused the key in api_key_env" if self._key() else "wants a key: set api_key_env"
            )
            raise ConfigError(f"{url} {fault} (HTTP {status})")
        if status in _PASSING_FAULTS:
            raise RunError(f"{url} still fails after {tries} ({said})")
        if status == 413 or _TOO_LONG.search(said):
            raise ConfigError(
                f"a prompt is too long for the model at {url}; lower "
                f"model.rollout.max_prompt_tokens or the reply's max_tokens ({said})"
            )
        if body and "model" in body and (status == 404 or "model" in said.lower()):
            raise ConfigError(f"{url} does not serve the model '{body['model']}' as asked ({said})")
        raise ConfigError(f"{url} refused the request ({said})")
