"""`mage export`: a checkpoint, as a folder that `from_pretrained` loads, or as a small file."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from transformers import GenerationConfig

from mage_pl.core.errors import ConfigError
from mage_pl.core.settings import RolloutSettings
from mage_pl.files import atomic
from mage_pl.inference import agent
from mage_pl.model import adapters, checkpoint, scratch
from mage_pl.model.policy import Policy
from mage_pl.runs import checkpoint_io


def export(path: Path, folder: Path, *, merge: bool, trust_remote_code: bool) -> str:
    """Write the adapter or the whole model, with the tokenizer, and say which it was."""
    saved = checkpoint.read(checkpoint.locate(path))
    settings = replace(checkpoint.stored_policy(saved), trust_remote_code=trust_remote_code)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} exists and is not an empty folder")
    adapter = settings.lora is not None and not merge
    if adapter and settings.name == scratch.NAME:
        raise ConfigError("an adapter of the `scratch` model has no base to load on; pass --merge")
    source = checkpoint.find_base(saved, settings)
    policy = Policy(source, RolloutSettings(), torch.float32)
    checkpoint.restore(saved, policy)
    model = policy.base if adapter or not settings.lora else _merged(policy)
    model.generation_config = _generation(policy)
    with atomic.new_folder(folder) as partial, _writing():
        if adapter:
            base, config = source.place, policy.model.active_peft_config
            name = Path(base.name).absolute() if Path(base.name).is_dir() else base.name
            config.base_model_name_or_path, config.revision = str(name), base.revision
            policy.save_adapter(partial)
            model.generation_config.save_pretrained(partial)
        else:
            model.save_pretrained(partial)
        policy.tokenizer.save_pretrained(partial)
        (partial / agent.FILE).write_text(json.dumps(agent.card_of(saved), indent=2))
    return "a PEFT adapter" if adapter else "a whole model"


@torch.no_grad()
def _merged(policy: Policy) -> Any:
    """The model with its adapters merged in, if that leaves its log-probabilities as they are."""
    ids = torch.arange(2, 10)[None]
    before = policy.base(input_ids=ids, use_cache=False).logits.log_softmax(-1)
    model = adapters.merged(policy.model)
    after = model(input_ids=ids, use_cache=False).logits.log_softmax(-1)
    if not torch.allclose(after, before, rtol=1e-3, atol=1e-2):
        raise ConfigError("merging would change what this model gives; export it with no --merge")
    return model


def _generation(policy: Policy) -> Any:
    """The base's settings for `generate`, ending a reply at each token that did in training."""
    config = policy.base.generation_config
    try:
        config.validate(strict=True)
    except ValueError:  # transformers loads such settings, and refuses to save them
        config = GenerationConfig.from_model_config(policy.base.config)
    if config.pad_token_id is None:  # else it would be whichever stop comes first
        config.pad_token_id = policy.tokenizer.pad_token_id
    config.eos_token_id = sorted(policy.chat.stop)
    config._from_model_config = False  # else the model's config would overrule it when it loads
    return config


@contextmanager
def _writing() -> Iterator[None]:
    """The writers of weights and of tokenizers report the system's errors only in words."""
    try:
        yield
    except Exception as error:
        if found := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        raise


def slim(path: Path, target: Path) -> str:
    """Write a checkpoint that can be played and tested, and not resumed."""
    saved = checkpoint.read(checkpoint.locate(path))
    if target.exists():
        raise ConfigError(f"{target} exists")
    kept = {key: saved[key] for key in ("epoch", "global_step", "pytorch-lightning_version")}
    kept["state_dict"] = {name: weight.half() for name, weight in saved["state_dict"].items()}
    kept[checkpoint.SECTION] = checkpoint.section(saved) | {"plugins": {}}
    checkpoint_io.AtomicCheckpointIO().save_checkpoint(kept, target)
    return "a slim checkpoint"
