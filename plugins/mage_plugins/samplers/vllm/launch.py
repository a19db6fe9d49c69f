"""Where our servers run, and with which flags and variables."""

import json
import os
import re
import shutil
import sys
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from mage_pl import ConfigError, Site, require_positive, require_range

MODEL = "policy"  # what our servers call the model
_LORA_RANKS = 8, 16, 32, 64, 128, 256, 320, 512  # those that vLLM takes
_LEAST_CONTEXT, _CPU_CACHE_TOKENS, _LEAST_CPU_CACHE = 8192, 32768, 2**28
_SOCKET_FOLDER = 64  # bytes of a path, which leave room for the name of a socket
# With these, vLLM would take itself for one of the trainer's ranks.
_OF_THE_TRAINER = re.compile(
    r"(\w+_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)|TORCHELASTIC_\w+|PYTORCH_(CUDA_)?ALLOC_CONF"
)
_OURS = {"--host", "--port", "--uds", "--model", "--served-model-name"}


@dataclass(kw_only=True)
class Launch:
    """The sampler's fields for servers that it starts."""

    placement: Literal["shared"] | list[int] = "shared"  # or devices of its own, on each node
    devices_per_server: int | None = None  # of those; null for one GPU, or all of the cores
    memory_share: float | None = None  # of each GPU; null for 0.9 of its own, or 0.4 of a shared
    transfer: Literal["files", "direct"] = "files"  # direct is vLLM's own, between GPUs
    python: str | None = None  # one that has vLLM; null for this one, or that of `make vllm`
    flags: list[str] = field(default_factory=list)  # more for vLLM, which win over ours

    def __post_init__(self) -> None:
        require_positive(self, "devices_per_server", "memory_share")
        require_range(self, "memory_share", high=1)
        own, each = self.placement, self.devices_per_server
        if own == "shared":
            if each not in (None, 1):
                raise ConfigError("devices_per_server needs a `placement` that lists devices")
        elif not own or min(own) < 0 or len(set(own)) < len(own) or len(own) % (each or 1):
            raise ConfigError(
                f"placement must list distinct devices, enough for whole servers, got {own}"
            )
        if taken := _OURS.intersection(flag.partition("=")[0] for flag in self.flags):
            raise ConfigError(f"flags cannot set {min(taken)}: start the server yourself for that")

    @property
    def share(self) -> float:
        return self.memory_share or (0.4 if self.placement == "shared" else 0.9)

    def interpreter(self) -> str:
        if self.python:
            if not (found := shutil.which(os.path.expanduser(self.python))):
                raise ConfigError(f"model.sampler.python: there is no program {self.python}")
            return os.path.abspath(found)
        if find_spec("vllm"):
            return sys.executable
        if (beside := Path(sys.prefix, "vllm/bin/python")).is_file():
            return str(beside)
        raise ConfigError(
            "vLLM is not installed. In a clone of mage-pl run `pip install '.[vllm]'`, or with no "
            "GPU `make vllm`; or give a server's address as model.sampler.url"
        )

    def require_devices(self, site: Site) -> None:
        import torch

        on_gpu, own = site.device is not None, self.placement
        if self.transfer == "direct" and not on_gpu:
            raise ConfigError("model.sampler.transfer: `direct` needs GPUs; use `files`")
        if own == "shared":
            return
        there = range(torch.cuda.device_count()) if on_gpu else os.sched_getaffinity(0)
        if lacking := set(own).difference(there):
            what = f"{'GPU' if on_gpu else 'core'} {min(lacking)}"
            raise ConfigError(f"model.sampler.placement: there is no {what}, only {sorted(there)}")
        if site.device in own:
            raise ConfigError(
                f"model.sampler.placement: the trainer uses GPU {site.device}; lower "
                "trainer.devices, or set the placement to `shared`"
            )

    def places(self, site: Site, *, first_of_node: bool) -> list[list[int]]:
        """The devices of each server that this rank starts. None stands for any core."""
        if self.placement == "shared":
            return [[] if site.device is None else [site.device]]
        own = self.placement if first_of_node else []
        each = self.devices_per_server or (len(self.placement) if site.device is None else 1)
        return [own[start : start + each] for start in range(0, len(own), each)]

    def sleeps(self, site: Site) -> bool:
        """Whether a server gives its device back for the update."""
        return self.placement == "shared" and not site.rollout.max_staleness

    def command(self, site: Site, policy: Any, weights: Path, devices: list[int]) -> list[str]:
        from mage_pl.model.footprint import token_values

        rollout, config = site.rollout, policy.base.config
        # A prompt that has no memory to lose may pass its limit.
        length = 2 * rollout.max_prompt_tokens
        length += max(rollout.action.max_tokens, rollout.reflection.max_tokens)
        length = min(max(length, _LEAST_CONTEXT), policy.context)
        flags: dict[str, Any] = {
            "model": weights,
            "served-model-name": MODEL,
            "dtype": str(policy.dtype).removeprefix("torch."),
            "max-model-len": length,
            "logprobs-mode": "processed_logprobs",
            "generation-config": "vllm",
            "worker-extension-cls": "mage_worker.Worker",
        }
        switches = ["disable-uvicorn-access-log"]
        switches += ["trust-remote-code"] * policy.settings.trust_remote_code
        if policy.settings.lora:
            adapter = policy.model.active_peft_config
            rank = max([adapter.r, *adapter.rank_pattern.values()])
            flags["max-lora-rank"] = next((r for r in _LORA_RANKS if r >= rank), rank)
            flags["max-loras"] = rollout.max_staleness + 1
            switches.append("enable-lora")
        if site.device is None:
            cache = max(length, _CPU_CACHE_TOKENS) * token_values(config) * policy.dtype.itemsize
            flags |= {"kv-cache-memory-bytes": max(cache, _LEAST_CPU_CACHE), "block-size": 32}
            # A seeded request whose prompt is split between two passes kills the CPU build.
            flags["max-num-batched-tokens"] = max(length, _LEAST_CONTEXT)
            switches += ["no-enable-chunked-prefill", "enforce-eager"]
            kinds = set(getattr(config, "layer_types", None) or ())
            if kinds - {"full_attention", "sliding_attention"}:  # caching these needs split prompts
                switches.append("no-enable-prefix-caching")
        else:
            flags |= {"gpu-memory-utilization": self.share, "tensor-parallel-size": len(devices)}
            switches += ["enable-sleep-mode"] * self.sleeps(site)
        if self.transfer == "direct":
            backend = "ipc" if self.placement == "shared" else "nccl"
            flags["weight-transfer-config"] = json.dumps({"backend": backend})
        bound = site.device is None and devices
        command = ["taskset", "--cpu-list", ",".join(map(str, devices))] if bound else []
        # The CPU build has no working `vllm` command.
        command += [self.interpreter(), "-P", "-m", "vllm.entrypoints.launchers.api_server.entry"]
        command += [word for name, value in flags.items() for word in (f"--{name}", str(value))]
        return command + [f"--{name}" for name in switches] + self.flags

    def variables(self, site: Site, folder: Path, devices: list[int]) -> dict[str, str]:
        """`folder` holds the worker's extension."""
        import torch

        ours = {
            "VLLM_SERVER_DEV_MODE": "1",
            "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "True",
            "VLLM_HOST_IP": "127.0.0.1",
            "GLOO_SOCKET_IFNAME": "lo",
            "VLLM_NO_USAGE_STATS": "1",
            "HF_HUB_OFFLINE": "1",
            "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")])),
        }
        if len(os.fsencode(folder)) <= _SOCKET_FOLDER:  # it is removed, with what vLLM leaves there
            ours["TMPDIR"] = str(folder)
        if site.device is None:
            # A worker in a process of its own would be waited for in a loop that takes a core.
            ours |= {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}
            ours["OMP_NUM_THREADS"] = str(len(devices) or torch.get_num_threads())
        else:
            visible = os.getenv("CUDA_VISIBLE_DEVICES")  # the devices are counted among these
            names = [visible.split(",")[n] if visible else str(n) for n in devices]
            ours["CUDA_VISIBLE_DEVICES"] = ",".join(names)
        if self.transfer == "direct" and self.placement == "shared":  # handles come as pickles
            ours["VLLM_ALLOW_INSECURE_SERIALIZATION"] = "1"
        theirs = {k: v for k, v in os.environ.items() if not _OF_THE_TRAINER.fullmatch(k)}
        return {k: v for k, v in theirs.items() if k != "VLLM_API_KEY"} | ours
