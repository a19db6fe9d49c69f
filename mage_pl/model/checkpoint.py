"""The checkpoint format: Lightning's, with only the trained weights and a section of our own."""

import io
import logging
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mage_pl.config.comparing import differences
from mage_pl.config.schema import read_object, to_plain
from mage_pl.core.errors import ConfigError
from mage_pl.core.settings import PolicySettings
from mage_pl.files import migrations
from mage_pl.model import scratch
from mage_pl.model.policy import Policy

log = logging.getLogger(__name__)
SECTION = "mage_pl"
LAST, BEST = "last.ckpt", "best.ckpt"


def locate(path: Path) -> Path:
    """A checkpoint, named by its file or by its run's folder."""
    return path / LAST if path.is_dir() else path


def read(path: Path) -> dict[str, Any]:
    """Open a checkpoint without running any code from it."""
    if not path.is_file():
        raise ConfigError(f"the checkpoint {path} does not exist")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise ConfigError(
            f"{path} is not a mage-pl checkpoint, or was cut short ({type(error).__name__})"
        ) from error
    ours = section(checkpoint, str(path))
    return {**checkpoint, SECTION: ours}


def section(checkpoint: Any, origin: str = "the file") -> dict[str, Any]:
    """Our part of a checkpoint."""
    ours = checkpoint.get(SECTION) if isinstance(checkpoint, dict) else None
    if not isinstance(ours, dict):
        raise ConfigError(f"{origin} is not a mage-pl checkpoint")
    return migrations.migrated("checkpoint", ours, origin)


def fill(checkpoint: dict[str, Any], policy: Policy, plugins: dict[str, Any]) -> None:
    """Cut Lightning's checkpoint down to the trained weights, and add our section."""
    wanted = trained(policy)
    checkpoint["state_dict"] = {k: v for k, v in checkpoint["state_dict"].items() if k in wanted}
    for kind, state in plugins["plugins"].items():
        _require_readable(state, kind)
    ours = {"version": migrations.VERSIONS["checkpoint"], "policy": to_plain(policy.settings)}
    checkpoint[SECTION] = checkpoint.get(SECTION, {}) | ours | plugins


def _require_readable(state: dict[str, Any], owner: str) -> None:
    """Refuse a plugin's state that could be written, and then would keep the file from opening."""
    buffer = io.BytesIO()
    try:
        torch.save(state, buffer)
        torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
    except Exception as error:
        raise ConfigError(
            f"the {owner}'s state_dict must hold only plain numbers, strings, lists and dicts "
            "(no numpy values, defaultdicts or deques)"
        ) from error


def trained(policy: Policy) -> dict[str, Tensor]:
    """The weights that a checkpoint holds, by their names in it."""
    return {name: p for name, p in policy.named_parameters("policy") if p.requires_grad}


def restore(checkpoint: dict[str, Any], policy: Policy) -> None:
    """Load the weights, outside a Lightning run."""
    require_match(checkpoint, policy)
    for name, weight in trained(policy).items():
        weight.detach().copy_(checkpoint["state_dict"][name])


def require_match(checkpoint: dict[str, Any], policy: Policy) -> None:
    """Refuse weights that would load into this policy and mean something else, or not at all."""
    old, new = to_plain(stored_policy(checkpoint)), to_plain(policy.settings)
    for key in ["lora", "scratch"] if new["name"] == scratch.NAME else ["lora"]:
        for name, was, now in differences(old[key], new[key], f"model.policy.{key}"):
            raise ConfigError(f"the checkpoint was trained with {name} = {was}, not {now}")
    saved, wanted = checkpoint["state_dict"], trained(policy)
    if saved.keys() != wanted.keys() or any(saved[k].shape != wanted[k].shape for k in saved):
        raise ConfigError(f"the checkpoint is of '{old['name']}', and does not fit '{new['name']}'")
    if old["name"] != new["name"]:  # it may be the same model in another folder
        log.warning("The checkpoint was trained on '%s', not '%s'.", old["name"], new["name"])


def stored_policy(checkpoint: dict[str, Any]) -> PolicySettings:
    settings: PolicySettings
    settings, _ = read_object(PolicySettings, section(checkpoint)["policy"], "policy")
    return settings
