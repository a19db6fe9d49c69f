"""A vLLM server, which is handed each new adapter."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mage_pl import Completion, ConfigError, PolicySettings, Request, RunError
from mage_pl.support import Tokens, allowed_after, derive, user_path
from mage_plugins.samplers.server import Server


@dataclass(kw_only=True)
class VLLM(Server):
    """A vLLM server that runs the base model, and loads each new LoRA adapter from a folder."""

    adapter_dir: str | None = None  # one that the server reads too; else the temporary folder

    def check(self, policy: PolicySettings) -> None:
        super().check(policy)
        if policy.lora is None:
            raise ConfigError(
                "the vllm sampler hands adapters to the server: set model.policy.lora"
            )
        if self.adapter_dir and not user_path(self.adapter_dir).is_dir():
            raise ConfigError(f"model.sampler.adapter_dir: {self.adapter_dir} is not a folder")
        with self._held:
            super().load(None)
            self._portal.call(self._json, "models")

    def load(self, policy: Any) -> None:
        super().load(policy)
        # A new name and path each time: the server keeps what it cached under an old one.
        parent = user_path(self.adapter_dir).absolute() if self.adapter_dir else None
        folder = Path(self._held.enter_context(tempfile.TemporaryDirectory("", "mage-", parent)))
        policy.save_adapter(folder)
        self._adapter = folder.name
        body = {"lora_name": folder.name, "lora_path": str(folder)}
        try:
            self._portal.call(self._send, "load_lora_adapter", body)
        except (ConfigError, RunError) as error:
            raise type(error)(
                f"{error}. The server needs --enable-lora, a large enough --max-lora-rank, "
                "VLLM_ALLOW_RUNTIME_LORA_UPDATING=True, and to be able to read adapter_dir"
            ) from error
        self._held.callback(self._forget_adapter)

    def _forget_adapter(self) -> None:
        with suppress(ConfigError, RunError):  # whatever ended the batch is the error to report
            self._portal.call(self._send, "unload_lora_adapter", {"lora_name": self._adapter})

    async def _complete(self, request: Request) -> Completion:
        if not request.choices:
            ids, logprobs = await self._sample(
                request, (), max_tokens=request.max_tokens, stop_token_ids=sorted(request.stop)
            )
            stopped = ids[-1] in request.stop
            return Completion(request.key, ids, logprobs, "stop" if stopped else "length")
        # Token by token: the server's own `choice` allows any spelling of a text in tokens,
        # which is another distribution than the one that is trained.
        ids, logprobs = (), ()
        while allowed := allowed_after(request.choices, ids):
            token, logprob = allowed, (0.0,) * len(allowed)
            if len(allowed) > 1:
                token, logprob = await self._sample(
                    request, ids, max_tokens=1, allowed_token_ids=allowed
                )
                if token[0] not in allowed:
                    raise RunError(f"{self.url} ignored allowed_token_ids")
            ids, logprobs = ids + token, logprobs + logprob
        return Completion(request.key, ids, logprobs, "stop")

    async def _sample(
        self, request: Request, so_far: Tokens, **options: Any
    ) -> tuple[Tokens, tuple[float, ...]]:
        # Every sampling field is given, or the server would take it from the model's own defaults.
        body = {
            "model": self._adapter,
            "prompt": request.prompt + so_far,
            "seed": derive(request.seed, len(so_far)),
            "temperature": request.temperature,
            "top_p": request.top_p,
            "top_k": request.top_k,
            "min_p": 0.0,
            "repetition_penalty": 1.0,
            "presence_penalty": 0.0,
            "frequency_penalty": 0.0,
            "logprobs": 0,
            "return_token_ids": True,
            **options,
        }
        choice = (await self._json("completions", body))["choices"][0]
        return tuple(choice["token_ids"]), tuple(choice["logprobs"]["token_logprobs"])
