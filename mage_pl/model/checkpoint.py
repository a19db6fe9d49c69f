"""The checkpoint format: Lightning's, with only the trained weights and a section of our own."""

import io
import logging
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mage_pl.config import paths, secrecy
from mage_pl.config.comparing import differences
from mage_pl.config.schema import read_object, to_plain
from mage_pl.config.trees import Tree
from mage_pl.core.errors import ConfigError
from mage_pl.core.settings import PolicySettings
from mage_pl.files import migrations
from mage_pl.model import loading, scratch
from mage_pl.model.policy import Policy

log = logging.getLogger(__name__)
SECTION = "mage_pl"
LAST, BEST = "last.ckpt", "best.ckpt"
_WEIGHTS = {"state_dict", "current_model_state"}  # weight averaging adds the second


def locate(path: Path) -> Path:
    """A checkpoint, named by its file or by its run's folder."""
    return path / LAST if path.is_dir() else path


def read(path: Path) -> dict[str, Any]:
    """Open a checkpoint without running any code from it."""
    if not path.is_file():
        raise ConfigError(f"the checkpoint {path} does not exist")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:
        raise ConfigError(
            f"{path} is not a mage-pl checkpoint, or was cut short ({type(error).__name__})"
        ) from error
    ours = section(checkpoint, str(path))
    was, now = ours.get("folder"), path.absolute().parent  # it may have moved, with its project
    ours["folder"] = was and str(now)
    ours["config"] = ours.get("config") and paths.moved(ours["config"], was, now)
    ours["policy"] = paths.moved({"model": {"policy": ours["policy"]}}, was, now)["model"]["policy"]
    return {**checkpoint, SECTION: ours}


def section(checkpoint: Any, origin: str = "the file") -> dict[str, Any]:
    """Our part of a checkpoint."""
    ours = checkpoint.get(SECTION) if isinstance(checkpoint, dict) else None
    if not isinstance(ours, dict):
        raise ConfigError(f"{origin} is not a mage-pl checkpoint")
    return migrations.migrated("checkpoint", ours, origin)


def safe_config(checkpoint: dict[str, Any]) -> Tree:
    """As a layer of a config. Of a script's run there is only the section `model`."""
    ours = section(checkpoint)
    stored = ours.get("config") or {"model": ours.get("model", {})}
    return secrecy.harmless(stored | {"model": {"policy": ours["policy"], **stored["model"]}})


def find_base(checkpoint: dict[str, Any], settings: PolicySettings) -> loading.Source:
    """The model that was trained on, at the revision that it had then."""
    ours, weights = section(checkpoint), checkpoint["state_dict"]
    source = loading.find(settings, ours.get("base"), weights, ours.get("vocabulary", ()))
    require_base(checkpoint, source)
    return source


def require_base(checkpoint: dict[str, Any], source: loading.Source) -> None:
    ours, name = section(checkpoint), source.settings.name
    was = ours["policy"]["name"]
    if "base" not in ours:
        if was != name:  # it may be the same model in another folder
            log.warning("The checkpoint was trained on '%s', not '%s'.", was, name)
        return
    now = source.fingerprint()
    if ours["base"]["weights"] != now["weights"] and {was, name} != {scratch.NAME}:
        raise ConfigError(
            f"the base model '{name}' is not the one that was trained on: its weights differ from "
            f"those that '{was}' had then"
        )
    if ours["base"].get("adapter") != now.get("adapter"):
        raise ConfigError("model.policy.adapter differs from the one that the run started from")


def fill(checkpoint: dict[str, Any], policy: Policy, ours: dict[str, Any]) -> None:
    """Cut Lightning's checkpoint down to the trained weights, and add `ours` to our section."""
    wanted = trained(policy)
    for key in checkpoint.keys() & _WEIGHTS:
        checkpoint[key] = {k: v for k, v in checkpoint[key].items() if k in wanted}
    for kind, state in checkpoint[SECTION]["plugins"].items():
        _require_readable(state, kind)
    config = checkpoint[SECTION].get("config")
    settings = config["model"]["policy"] if config else to_plain(policy.settings)
    checkpoint[SECTION] |= {
        "version": migrations.VERSIONS["checkpoint"],
        "policy": settings,
        **({"vocabulary": policy.merges} if policy.merges else {}),
        **ours,
    }


def add_frozen(checkpoint: dict[str, Any], module: torch.nn.Module) -> None:
    """Weight averaging takes back nothing less than the whole model."""
    for key in _WEIGHTS if checkpoint.keys() >= _WEIGHTS else ():
        checkpoint[key] = module.state_dict() | checkpoint[key]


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
    if list(section(checkpoint).get("vocabulary", ())) != list(policy.merges):
        raise ConfigError(
            "the checkpoint's vocabulary was learned from other text than this model's; "
            "build the module with MageModule.load_from_checkpoint"
        )
    saved, wanted = checkpoint["state_dict"], trained(policy)
    if saved.keys() != wanted.keys() or any(saved[k].shape != wanted[k].shape for k in saved):
        raise ConfigError(f"the checkpoint is of '{old['name']}', and does not fit '{new['name']}'")


def stored_policy(checkpoint: dict[str, Any]) -> PolicySettings:
    settings: PolicySettings
    settings, _ = read_object(PolicySettings, section(checkpoint)["policy"], "policy")
    return settings
