"""Teaches language models to learn from experience.

`__all__` is the public Python interface. Every module below this one is private, but `testing`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mage_pl.chance import Chance
from mage_pl.errors import ConfigError, RunError, require_positive, require_range
from mage_pl.interfaces import (
    Arena,
    Curriculum,
    Draw,
    Environment,
    Memory,
    Normalizer,
    Objective,
    Opponent,
    Part,
    Play,
    Player,
    Population,
    Sampler,
)
from mage_pl.rivals import Snapshot
from mage_pl.settings import (
    LoraSettings,
    LossSettings,
    OptimizerSettings,
    PanelSettings,
    PolicySettings,
    ReplySettings,
    RolloutSettings,
    ScratchSettings,
    WarmStartSettings,
)
from mage_pl.types import (
    Ceilings,
    Completion,
    Episode,
    Group,
    Memo,
    MetaEpisode,
    Observation,
    Outcome,
    Reply,
    Request,
    Split,
    Step,
    Task,
    Turn,
)

if TYPE_CHECKING:
    from mage_pl.panels import NamedPanel
    from mage_pl.schema import plugin
    from mage_pl.training.data import MageData
    from mage_pl.training.module import MageModule
    from mage_pl.training.run_folder import RunFolder

__all__ = [
    "Arena",
    "Ceilings",
    "Chance",
    "Completion",
    "ConfigError",
    "Curriculum",
    "Draw",
    "Environment",
    "Episode",
    "Group",
    "LoraSettings",
    "LossSettings",
    "MageData",
    "MageModule",
    "Memo",
    "Memory",
    "MetaEpisode",
    "NamedPanel",
    "Normalizer",
    "Objective",
    "Observation",
    "Opponent",
    "OptimizerSettings",
    "Outcome",
    "PanelSettings",
    "Part",
    "Play",
    "Player",
    "PolicySettings",
    "Population",
    "Reply",
    "ReplySettings",
    "Request",
    "RolloutSettings",
    "RunError",
    "RunFolder",
    "Sampler",
    "ScratchSettings",
    "Snapshot",
    "Split",
    "Step",
    "Task",
    "Turn",
    "WarmStartSettings",
    "plugin",
    "require_positive",
    "require_range",
]

# Imported on first use: Lightning alone takes seconds.
_LAZY = {
    "plugin": "mage_pl.schema",
    "NamedPanel": "mage_pl.panels",
    "MageData": "mage_pl.training.data",
    "MageModule": "mage_pl.training.module",
    "RunFolder": "mage_pl.training.run_folder",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'mage_pl' has no attribute '{name}'")
