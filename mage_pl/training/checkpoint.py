"""The checkpoint format: Lightning's, with only the trained weights and a section of our own."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from mage_pl.config import differences
from mage_pl.errors import ConfigError
from mage_pl.files import replacing
from mage_pl.training import scratch

log = logging.getLogger(__name__)
VERSION = 1
SECTION = "mage_pl"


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
    section(checkpoint, str(path))
    return dict(checkpoint)


def section(checkpoint: Any, origin: str = "the file") -> dict[str, Any]:
    """Our part of a checkpoint."""
    ours = checkpoint.get(SECTION) if isinstance(checkpoint, dict) else None
    if not isinstance(ours, dict):
        raise ConfigError(f"{origin} is not a mage-pl checkpoint")
    if ours.get("version") != VERSION:
        raise ConfigError(
            f"{origin} has checkpoint version {ours.get('version')!r}, and this mage-pl reads "
            f"version {VERSION}; a newer checkpoint needs a newer mage-pl"
        )
    return ours


def require_match(
    checkpoint: dict[str, Any], policy: dict[str, Any], shapes: Mapping[str, torch.Size]
) -> None:
    """Refuse weights that would load into this policy and mean something else, or not at all."""
    trained = section(checkpoint)["policy"]
    keys = ["lora", "scratch"] if policy["name"] == scratch.NAME else ["lora"]
    for key in keys:
        for name, old, new in differences(trained[key], policy[key], f"model.policy.{key}"):
            raise ConfigError(f"the checkpoint was trained with {name} = {old}, not {new}")
    if {name: weight.shape for name, weight in checkpoint["state_dict"].items()} != shapes:
        raise ConfigError(
            f"the checkpoint's weights, trained on '{trained['name']}', do not fit '{policy['name']}'"
        )
    if trained["name"] != policy["name"]:  # it may be the same model in another folder
        log.warning(
            "The checkpoint was trained on '%s', not '%s'.", trained["name"], policy["name"]
        )


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own write goes through the temporary folder, where a kill can tear it."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with replacing(Path(path)) as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # how torch reports a write that failed
                raise (
                    error.__context__ if isinstance(error.__context__, OSError) else error
                ) from None
