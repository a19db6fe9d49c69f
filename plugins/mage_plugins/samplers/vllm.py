"""A vLLM server, which is handed each new adapter."""

import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mage_pl import Completion, ConfigError, PolicySettings, Request, RunError
from mage_pl.support import Tokens, allowed_after, derive, user_path
from mage_plugins.samplers.faults import Passing
from mage_plugins.samplers.server import Server


@dataclass(kw_only=True)
class VLLM(Server):
    """A vLLM server that runs the base model, and loads each new LoRA adapter from a folder."""

    adapter_dir: str | None = None  # one that the server reads too; else the temporary folder
    base_model: str | None = None  # the server's name for the policy's model, if it has another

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
            served = self._portal.call(self._send, "models", None, _base_models)
        wanted = self.base_model or policy.name
        if served and not any(_same_model(wanted, name) for name in served):
            raise ConfigError(
                f"{self.url} serves {', '.join(served)}, and the model in training is {wanted}; "
                "if they are the same, give the server's name as model.sampler.base_model"
            )

    def load(self, policy: Any) -> None:
        super().load(policy)
        # A new name and path each time: the server keeps what it cached under an old one.
        parent = user_path(self.adapter_dir).absolute() if self.adapter_dir else None
        folder = Path(self._held.enter_context(tempfile.TemporaryDirectory("", "mage-", parent)))
        policy.save_adapter(folder)
        self._adapter = folder.name
        body = {"lora_name": folder.name, "lora_path": str(folder)}
        try:
            self._portal.call(self._send, "load_lora_adapter", body, str)
        except (ConfigError, RunError) as error:
            raise type(error)(
                f"{error}. The server needs --enable-lora, a large enough --max-lora-rank, "
                "VLLM_ALLOW_RUNTIME_LORA_UPDATING=True, and to be able to read adapter_dir"
            ) from error
        self._held.callback(self._forget_adapter)

    def _forget_adapter(self) -> None:
        body = {"lora_name": self._adapter}
        with suppress(ConfigError, RunError, Passing):  # what ended the batch is the one to report
            self._portal.call(self._fetch, "unload_lora_adapter", body, min(self.timeout, 30))

    async def _complete(self, request: Request) -> Completion:
        if not request.choices:
            stop = sorted(request.stop)
            return await self._sample(request, (), request.max_tokens, stop_token_ids=stop)
        # Token by token: the server's own `choice` allows any spelling of a text in tokens,
        # which is another distribution than the one that is trained.
        ids: Tokens = ()
        logprobs: tuple[float, ...] = ()
        while allowed := allowed_after(request.choices, ids):
            step = Completion(request.key, allowed, (0.0,), "length")
            if len(allowed) > 1:
                step = await self._sample(request, ids, 1, allowed_token_ids=allowed)
                if step.ids[0] not in allowed:
                    raise RunError(f"{self.url} ignored allowed_token_ids")
            ids, logprobs = ids + step.ids, logprobs + step.logprobs
        return Completion(request.key, ids, logprobs, "stop")

    async def _sample(self, request: Request, so_far: Tokens, most: int, **more: Any) -> Completion:
        # Every sampling field is given, or the server would take it from the model's own defaults.
        body = {
            "model": self._adapter,
            "prompt": request.prompt + so_far,
            "max_tokens": most,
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
            **more,
        }
        done = await self._send("completions", body, partial(_read, request.key))
        if done.finish == "length" and len(done.ids) < most:
            raise ConfigError(
                f"{self.url} cut a reply at {len(done.ids)} of {most} tokens, after a prompt of "
                f"{len(request.prompt)}: raise its --max-model-len, or lower "
                "model.rollout.max_prompt_tokens or the reply's max_tokens"
            )
        return done


def _read(key: int, answer: Any) -> Completion:
    choice = answer["choices"][0]
    if (finish := choice["finish_reason"]) not in ("stop", "length"):
        raise Passing(f"the reply was broken off ({finish!s:.50})")
    pairs = zip(choice["token_ids"], choice["logprobs"]["token_logprobs"], strict=True)
    ids, logprobs = zip(*((int(token), float(logprob)) for token, logprob in pairs), strict=True)
    return Completion(key, ids, logprobs, finish)


def _base_models(answer: Any) -> list[str]:
    """`root` is what the server loaded, and `id` what it calls that. An adapter has a parent."""
    bases = [model for model in answer.get("data", ()) if not model.get("parent")]
    return [str(model.get("root") or model["id"]) for model in bases]


def _same_model(ours: str, theirs: str) -> bool:
    """A copy of a model from the hub, or of a folder that is not here, goes by its own name."""
    cached = r".*/models--([^/]+?)--([^/]+)/snapshots/[^/]+/?"
    first, second = (user_path(re.sub(cached, r"\1/\2", name)) for name in (ours, theirs))
    if first.is_dir() and second.is_dir():
        return first.samefile(second)
    if any(path.is_dir() or path.is_absolute() for path in (first, second)):
        return first.resolve().name.casefold() == second.resolve().name.casefold()
    return str(first).casefold() == str(second).casefold()
