"""`mage export`: a checkpoint, as a folder that `from_pretrained` loads, or as a small file."""

from dataclasses import replace
from pathlib import Path

import torch

from mage_pl.core.errors import ConfigError
from mage_pl.core.settings import RolloutSettings
from mage_pl.files import atomic
from mage_pl.model import checkpoint, loading, scratch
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
    policy = Policy(loading.find(settings), RolloutSettings(), torch.float32)
    checkpoint.restore(saved, policy)
    with atomic.new_folder(folder) as partial:
        if adapter:
            policy.save_adapter(partial)
        else:
            model = policy.model.merge_and_unload() if settings.lora else policy.model
            model.save_pretrained(partial)
        policy.tokenizer.save_pretrained(partial)
    return "a PEFT adapter" if adapter else "a whole model"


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
