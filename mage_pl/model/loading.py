"""Finds a Hugging Face model, tells it from others, and loads it with or without adapters."""

import copy
import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
)
from transformers.utils import cached_file

from mage_pl.core.errors import ConfigError, RunError
from mage_pl.core.settings import PolicySettings
from mage_pl.files.hub import cache_first
from mage_pl.files.text import user_path
from mage_pl.model import adapters, digests, hardware, scratch
from mage_pl.rollout.chat_template import ChatTemplate

# In the order in which transformers and PEFT look for them.
_WEIGHTS = [
    f + end for f in ("model.safetensors", "pytorch_model.bin") for end in ("", ".index.json")
]
_ADAPTER_WEIGHTS = "adapter_model.safetensors", "adapter_model.bin"
_NO_MEMORY = re.compile("allocate|out of memory|bad_alloc", re.IGNORECASE)


@dataclass(frozen=True)
class Place:
    """A model's folder, or its name and commit on the hub."""

    name: str
    revision: str | None = None

    def read(self, auto: Any, **options: Any) -> Any:
        read = partial(auto.from_pretrained, self.name, revision=self.revision, **options)
        try:
            self._weights(local_files_only=True)
        except OSError:  # what is cached of a download that was cut short would pass for all
            return read()
        if auto is AutoModelForCausalLM:  # its search for an adapter has options of its own
            return cache_first(read, adapter_kwargs={"local_files_only": True})
        return cache_first(read)

    def weights(self) -> list[Path]:
        """The files, which are downloaded if need be."""
        return list(cache_first(self._weights))

    def file(self, name: str, **options: Any) -> Path:
        if not (path := cached_file(self.name, name, revision=self.revision, **options)):
            raise OSError(f"it has no {name}")
        return Path(path)

    def _weights(self, **options: Any) -> list[Path]:
        faults = []
        for name in _WEIGHTS:
            try:
                path = self.file(name, **options)
            except OSError as error:
                faults.append(error)
                continue
            parts = json.loads(path.read_bytes())["weight_map"] if name.endswith(".json") else {}
            return [self.file(part, **options) for part in sorted({*parts.values()})] or [path]
        raise faults[0]


@dataclass(frozen=True)
class Source:
    """A model that was found. Its weights are not read until `load`.

    Attributes:
        adapter: The PEFT folder that training starts from.
        trained: The names of a checkpoint's weights, which the model must train too.
        merges: The vocabulary that a `scratch` model has learned.
    """

    settings: PolicySettings
    config: Any
    tokenizer: Any
    place: Place
    adapter: Path | None = None
    trained: Collection[str] = ()
    merges: scratch.Merges = ()

    def fingerprint(self) -> dict[str, str]:
        """Digests of the `weights` and any `adapter`, which are equal wherever the files lie.

        A model from the hub also has a `revision`. It is for `find`, and is not to be compared.
        """
        if self.place.name == scratch.NAME:
            found = {"weights": digests.of_texts([json.dumps(asdict(self.settings.scratch))])}
        else:
            with _loading_model(self.place.name):
                found = {"weights": digests.of_files(self.place.weights())}
        if self.place.revision:
            found["revision"] = f"{self.place.name}@{self.place.revision}"
        if self.adapter:
            with _loading_adapter(self.adapter):
                found["adapter"] = digests.of_files([_adapter_weights(self.adapter)])
        return found

    def load(self, dtype: torch.dtype, seed: int) -> Any:
        """Frozen pretrained weights are held in `dtype`, and all others in float32."""
        settings, name = self.settings, self.place.name
        dtype = dtype if settings.lora and name != scratch.NAME else torch.float32
        with _loading_model(name):
            size = sum(weight.numel() for weight in self.outline().parameters()) * dtype.itemsize
            if size > (room := hardware.memory()):
                raise MemoryError(f"its weights take {size / 1e9:.1f} GB, of {room / 1e9:.1f} GB")
            if name == scratch.NAME:
                model = scratch.model(settings.scratch, self.config)
            else:
                trust = settings.trust_remote_code
                model = self.place.read(AutoModelForCausalLM, dtype=dtype, trust_remote_code=trust)
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(seed)
                if self.adapter:
                    with _loading_adapter(self.adapter):
                        model = adapters.stored(model, self.adapter, bool(settings.lora))
                elif settings.lora:
                    return adapters.fresh(model, settings.lora, self.trained)
                if name != scratch.NAME:
                    with torch.autocast("cpu", torch.bfloat16, enabled=dtype != torch.float32):
                        adapters.freeze_idle(model, self.trained)
                return model

    def outline(self) -> Any:
        """The model's layers, with no weights in them."""
        config, trust = copy.deepcopy(self.config), self.settings.trust_remote_code
        with torch.device("meta"), torch.random.fork_rng(devices=[]):
            return AutoModelForCausalLM.from_config(config, trust_remote_code=trust)


def find(
    settings: PolicySettings,
    recorded: Mapping[str, str] | None = None,
    trained: Collection[str] = (),
    merges: scratch.Merges = (),
) -> Source:
    """For a checkpoint, give the fingerprint that it `recorded` and the names of its weights."""
    name, adapter = _base_and_adapter(settings)
    place, trust = Place(name), settings.trust_remote_code
    if name == scratch.NAME:
        tokenizer = scratch.tokenizer(settings.scratch, merges)
        config = scratch.config(settings.scratch, tokenizer)
    else:
        with _loading_model(name):
            place = _pinned(name, (recorded or {}).get("revision", ""))
            config = place.read(AutoConfig, trust_remote_code=trust)
            if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING and not trust:
                raise ValueError(f"a {config.model_type} is not a causal language model")
            # An adapter may have been trained with a template of its own.
            own = adapter and (adapter / "tokenizer_config.json").is_file()
            words = Place(str(adapter)) if own else place
            tokenizer = words.read(AutoTokenizer, trust_remote_code=trust)
            if not tokenizer("a", add_special_tokens=False)["input_ids"]:
                raise ValueError("it has no tokenizer files")
    ChatTemplate(tokenizer, settings.chat_options)  # which refuses one that shows no message
    source = Source(settings, config, tokenizer, place, adapter, tuple(trained), merges)
    if settings.lora and settings.lora.targets and not adapter:
        adapters.require_layers(source.outline(), settings.lora.targets)
    return source


def _base_and_adapter(settings: PolicySettings) -> tuple[str, Path | None]:
    """An adapter's own base is taken where no other is named."""
    name = str(user_path(settings.name)) if settings.name[:1] == "~" else settings.name
    adapter = user_path(settings.adapter) if settings.adapter else None
    inside = Path(name) / adapters.CONFIG, Path(name) / "config.json"
    if is_adapter := inside[0].is_file() and not inside[1].is_file():
        if adapter:
            raise ConfigError(f"model.policy.name: {name} is an adapter; name its base model")
        adapter = Path(name)
    if adapter is None:
        return name, None
    with _loading_adapter(adapter):
        base = adapters.read_config(adapter, bool(settings.lora)).base_model_name_or_path
        _adapter_weights(adapter)
        if is_adapter or name == PolicySettings.name:
            if base and not _is_missing_folder(base):
                return base, adapter
            if is_adapter:
                raise ValueError(
                    f"its base '{base}' is not here; give that as `name`, and this as `adapter`"
                )
    return name, adapter


def _adapter_weights(folder: Path) -> Path:
    for name in _ADAPTER_WEIGHTS:
        if (folder / name).is_file():
            return folder / name
    raise ValueError(f"it has no {_ADAPTER_WEIGHTS[0]}")


def _is_missing_folder(name: str) -> bool:
    return name.startswith(("/", ".")) and not Path(name).is_dir()


def _pinned(name: str, recorded: str) -> Place:
    """All files of a model on the hub come from one commit: the recorded one, if there is one."""
    if _is_missing_folder(name):
        raise ValueError("there is no such folder")
    if Path(name).is_dir():
        return Place(name)
    was, _, revision = recorded.rpartition("@")
    wanted = Place(name, revision if was == name else None)
    return Place(name, cache_first(partial(wanted.file, "config.json")).parent.name)


def _loading_model(name: str) -> AbstractContextManager[None]:
    return _explained("model.policy.name", f"the model '{name}'")


def _loading_adapter(folder: Path) -> AbstractContextManager[None]:
    return _explained("model.policy.adapter", f"the adapter '{folder}'")


@contextmanager
def _explained(key: str, what: str) -> Iterator[None]:
    """The libraries raise errors of every class for a file that is wrong."""
    try:
        yield
    except (ConfigError, RunError):
        raise
    except Exception as error:
        lines = [line.strip() for line in str(error).strip().splitlines()] or [type(error).__name__]
        cause = " ".join(lines[:2]) if lines[0].endswith(":") else lines[0]
        if isinstance(error, MemoryError) or _NO_MEMORY.search(cause):
            raise ConfigError(
                f"{key}: {what} is too large for this machine's memory ({cause}). Choose a smaller "
                "model; with LoRA in bf16-mixed, a pretrained one takes 2 bytes a parameter"
            ) from error
        raise ConfigError(f"{key}: cannot load {what}: {cause}") from error
