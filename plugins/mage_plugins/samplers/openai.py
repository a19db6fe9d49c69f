"""Any server with OpenAI's chat completions."""

import logging
import re
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mage_pl import Completion, ConfigError, Request
from mage_plugins.samplers.faults import Passing, Rejected, Withheld
from mage_plugins.samplers.server import Server

log = logging.getLogger(__name__)
_UNSUPPORTED = re.compile(
    r"(?i)unsupported|(not|n't) (be )?(support|allow|permit|accept)|unrecognized|unknown|deprecated"
    r"|cannot both|only the default|extra_forbidden"
)
_CUT = "length", "max_tokens", "model_length"
_FILTERED = "content_filter", "refusal", "safety", "recitation", "prohibited_content", "sensitive"
_BROKEN_OFF = re.compile("abort|cancel|error|timeout|insufficient")


@dataclass(kw_only=True)
class OpenAI(Server):
    """An OpenAI-compatible endpoint. It gives text only, so it can be tested but not trained."""

    text_only = True
    url: str
    model: str
    extra_body: dict[str, Any] = field(default_factory=dict)  # a null removes one of our fields

    def __post_init__(self) -> None:
        super().__post_init__()
        self._unwanted: set[str] = set()  # those of our fields that the server does not take

    def _urls(self) -> list[str]:
        return [self.url]

    async def _in_turn(self, request: Request) -> Completion:
        async with self._slots:
            return await self._complete(request)

    async def _complete(self, request: Request) -> Completion:
        while True:
            body = self._body(request)
            try:
                read = partial(_read, request.key)
                return await self._send(self.url, "chat/completions", body, read)
            except Withheld as refusal:
                return Completion(request.key, (), (), "refused", self._masked(refusal.fault))
            except Rejected as error:
                self._do_without(body, error)

    def _body(self, request: Request) -> dict[str, Any]:
        renamed = "max_tokens" in self._unwanted or "max_completion_tokens" in self.extra_body
        body = {
            "model": self.model,
            "messages": [message.as_dict() for message in request.messages],
            "max_completion_tokens" if renamed else "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "seed": request.seed % 2**31,
        }
        body = {name: value for name, value in body.items() if name not in self._unwanted}
        if not request.temperature:  # to sample instead would pass chance off as an exact result
            body["temperature"] = 0
        return {k: v for k, v in (body | self.extra_body).items() if v is not None}

    def _do_without(self, body: dict[str, Any], error: Rejected) -> None:
        """Reasoning models refuse some of the usual fields."""
        ours = (n for n in ("max_tokens", "seed", "top_p", "temperature") if n in body)
        name = next((n for n in ours if n not in self.extra_body and n in error.said), None)
        if name == "max_tokens" and "max_completion_tokens" in error.said:
            self._unwanted.add(name)
            return
        if name is None or name == "max_tokens" or not _UNSUPPORTED.search(error.said):
            raise error
        if name == "temperature" and not body[name]:
            raise ConfigError(
                f"{self.model} does not take temperature 0, and so cannot decode greedily: set the "
                f"panel's `exact` to false and its `temperature` to 1. {error}"
            ) from error
        if name not in self._unwanted:
            log.warning("%s does not take `%s`, and samples with its own.", self.model, name)
        self._unwanted.add(name)


def _read(key: int, answer: Any) -> Completion:
    choice = answer["choices"][0]
    finish = str(choice.get("finish_reason")).lower()
    if _BROKEN_OFF.search(finish):
        raise Passing(f"the reply was broken off ({finish[:50]})")
    if finish in _FILTERED:
        raise Withheld(f"the server withheld the reply ({finish})", 0)
    message = choice["message"]
    content = "" if message.get("content") is None else message["content"]
    parts: list[Any] = content if isinstance(content, list) else [content]
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    if refusal := next(filter(None, (part.get("refusal") for part in (message, *parts))), None):
        raise Withheld(f"the reply is a refusal: {refusal!r:.300}", 0)
    texts = (part["text"] for part in parts if part.get("type", "text") in ("text", "output_text"))
    return Completion(key, (), (), "length" if finish in _CUT else "stop", "".join(texts))
