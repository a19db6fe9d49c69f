"""Finds a Hugging Face model, and loads it with or without adapters."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import peft
import torch
from huggingface_hub import try_to_load_from_cache
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
)
from transformers.pytorch_utils import Conv1D

from mage_pl.core.errors import ConfigError
from mage_pl.core.settings import LoraSettings, PolicySettings
from mage_pl.files.hub import cache_first
from mage_pl.files.text import user_path
from mage_pl.model import scratch


@dataclass(frozen=True)
class Source:
    """A model that was found. Its weights are not read until `load`."""

    settings: PolicySettings
    config: Any
    tokenizer: Any

    def load(self, dtype: torch.dtype, seed: int) -> Any:
        """Frozen pretrained weights are held in `dtype`, and all others in float32."""
        settings = self.settings
        dtype = dtype if settings.lora else torch.float32
        if settings.name == scratch.NAME:
            model = scratch.model(settings.scratch, self.config)
        else:
            with _loading(settings) as load:
                model = load(AutoModelForCausalLM, dtype=dtype)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return _with_adapters(model, settings.lora) if settings.lora else model


def find(settings: PolicySettings) -> Source:
    if settings.name == scratch.NAME:
        tokenizer = scratch.tokenizer(settings.scratch)
        config = scratch.config(settings.scratch, tokenizer)
    else:
        with _loading(settings) as load:
            config = load(AutoConfig)
            if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING and not settings.trust_remote_code:
                raise ValueError(f"a {config.model_type} is not a causal language model")
            tokenizer = load(AutoTokenizer)
            if not tokenizer("a", add_special_tokens=False)["input_ids"]:
                raise ValueError("it has no tokenizer files")
    if settings.lora and settings.lora.targets:
        with torch.device("meta"):
            empty = AutoModelForCausalLM.from_config(
                copy.deepcopy(config), trust_remote_code=settings.trust_remote_code
            )
        _require_layers(empty, settings.lora.targets)
    return Source(settings, config, tokenizer)


@contextmanager
def _loading(settings: PolicySettings) -> Iterator[Callable[..., Any]]:
    name = str(user_path(settings.name)) if settings.name[:1] == "~" else settings.name
    try:
        if name.startswith(("/", ".")) and not Path(name).is_dir():
            raise ValueError("there is no such folder")
        yield partial(_pretrained, name=name, trust_remote_code=settings.trust_remote_code)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ConfigError(f"model.policy.name: cannot load the model '{name}': {cause}") from error


def _pretrained(auto: Any, name: str, **options: Any) -> Any:
    read = partial(auto.from_pretrained, name, **options)
    weights = "model.safetensors", "model.safetensors.index.json", "pytorch_model.bin"
    if Path(name).is_dir() or not any(
        isinstance(try_to_load_from_cache(name, f), str) for f in weights
    ):
        return read()  # what is cached of a download that was cut short would pass for all
    searches = auto is AutoModelForCausalLM  # for an adapter, with options of its own
    return cache_first(read, **{"adapter_kwargs": {"local_files_only": True}} if searches else {})


def _require_layers(model: Any, targets: list[str]) -> None:
    adaptable = torch.nn.Linear | torch.nn.Embedding | Conv1D
    layers = [f".{name}" for name, layer in model.named_modules() if isinstance(layer, adaptable)]
    for target in targets:
        if not any(name.endswith(f".{target}") for name in layers):
            known = ", ".join(sorted({name.rpartition(".")[2] for name in layers}))
            raise ConfigError(f"model.policy.lora.targets: no layer '{target}'; there are: {known}")


def _with_adapters(model: Any, lora: LoraSettings) -> Any:
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=lora.rank,
        lora_alpha=lora.alpha,
        target_modules=lora.targets or "all-linear",
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in model.modules()),
    )
    try:
        adapted = peft.get_peft_model(model, config)
    except ValueError as error:
        raise ConfigError(f"model.policy.lora: {error}") from error
    for layer in adapted.modules():
        if isinstance(layer, peft.tuners.lora.Linear):  # autocast would only cast them back
            layer.cast_input_dtype_enabled = False
    return adapted
