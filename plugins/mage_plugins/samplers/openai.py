"""Any server with OpenAI's chat completions."""

from dataclasses import dataclass, field
from typing import Any

from mage_pl import Completion, Request
from mage_plugins.samplers.server import Server


@dataclass(kw_only=True)
class OpenAI(Server):
    """An OpenAI-compatible endpoint. It gives text only, so it can be tested but not trained."""

    text_only = True
    model: str
    extra_body: dict[str, Any] = field(default_factory=dict)  # a null removes one of our fields

    async def _complete(self, request: Request) -> Completion:
        body = {
            "model": self.model,
            "messages": [message.as_dict() for message in request.messages],
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "seed": request.seed % 2**31,
            **self.extra_body,
        }
        body = {name: value for name, value in body.items() if value is not None}
        choice = (await self._json("chat/completions", body))["choices"][0]
        text, cut = choice["message"].get("content") or "", choice["finish_reason"] == "length"
        return Completion(request.key, (), (), "length" if cut else "stop", text)
