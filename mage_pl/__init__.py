"""Teaches language models to learn from experience.

`__all__` is the public Python interface. Every module below this one is private, but `support`
and `testing`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mage_pl.core.chance import Chance
from mage_pl.core.environment import (
    Ceilings,
    Environment,
    Observation,
    Opponent,
    Outcome,
    Part,
    Play,
    Player,
    Split,
    Task,
)
from mage_pl.core.errors import ConfigError, RunError, require_positive, require_range
from mage_pl.core.messages import Completion, Message, Request
from mage_pl.core.plugins import (
    Arena,
    Curriculum,
    Draw,
    Memory,
    Normalizer,
    Objective,
    Population,
    Sampler,
)
from mage_pl.core.settings import (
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
from mage_pl.core.trajectory import Episode, Group, Memo, MetaEpisode, Reply, Step, Turn
from mage_pl.rollout.model_opponents import Snapshot

if TYPE_CHECKING:
    from mage_pl.config.schema import plugin
    from mage_pl.config.sections import NamedPanel
    from mage_pl.runs.run_folder import RunFolder
    from mage_pl.training.data import MageData
    from mage_pl.training.module import MageModule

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
    "Message",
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
    "plugin": "mage_pl.config.schema",
    "NamedPanel": "mage_pl.config.sections",
    "MageData": "mage_pl.training.data",
    "MageModule": "mage_pl.training.module",
    "RunFolder": "mage_pl.runs.run_folder",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'mage_pl' has no attribute '{name}'")
