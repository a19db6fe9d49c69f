"""Teaches language models to learn from experience.

The names here are public, and so are the modules `support` and `testing`. All else is private.
"""

import importlib
import inspect
import typing

from mage_pl.core.chance import Chance as Chance
from mage_pl.core.environment import Ceilings as Ceilings
from mage_pl.core.environment import Environment as Environment
from mage_pl.core.environment import Observation as Observation
from mage_pl.core.environment import Opponent as Opponent
from mage_pl.core.environment import Outcome as Outcome
from mage_pl.core.environment import Part as Part
from mage_pl.core.environment import Play as Play
from mage_pl.core.environment import Player as Player
from mage_pl.core.environment import Seen as Seen
from mage_pl.core.environment import Split as Split
from mage_pl.core.environment import Task as Task
from mage_pl.core.errors import ConfigError as ConfigError
from mage_pl.core.errors import RunError as RunError
from mage_pl.core.errors import SamplerLost as SamplerLost
from mage_pl.core.errors import require_positive as require_positive
from mage_pl.core.errors import require_range as require_range
from mage_pl.core.loss import Loss as Loss
from mage_pl.core.loss import LossInputs as LossInputs
from mage_pl.core.messages import Action as Action
from mage_pl.core.messages import Completion as Completion
from mage_pl.core.messages import Message as Message
from mage_pl.core.messages import Request as Request
from mage_pl.core.plugins import Arena as Arena
from mage_pl.core.plugins import Curriculum as Curriculum
from mage_pl.core.plugins import Draw as Draw
from mage_pl.core.plugins import Memory as Memory
from mage_pl.core.plugins import Normalizer as Normalizer
from mage_pl.core.plugins import Objective as Objective
from mage_pl.core.plugins import Population as Population
from mage_pl.core.prompt_settings import PromptSettings as PromptSettings
from mage_pl.core.sampler import Sampler as Sampler
from mage_pl.core.sampler import Site as Site
from mage_pl.core.sampler import Sizes as Sizes
from mage_pl.core.settings import LoraSettings as LoraSettings
from mage_pl.core.settings import LossSettings as LossSettings
from mage_pl.core.settings import OptimizerSettings as OptimizerSettings
from mage_pl.core.settings import PanelSettings as PanelSettings
from mage_pl.core.settings import PolicySettings as PolicySettings
from mage_pl.core.settings import ReplySettings as ReplySettings
from mage_pl.core.settings import RolloutSettings as RolloutSettings
from mage_pl.core.settings import ScratchSettings as ScratchSettings
from mage_pl.core.settings import WarmStartSettings as WarmStartSettings
from mage_pl.core.teacher import Adviser as Adviser
from mage_pl.core.teacher import Teacher as Teacher
from mage_pl.core.tools import Call as Call
from mage_pl.core.tools import Calls as Calls
from mage_pl.core.tools import Tool as Tool
from mage_pl.core.trajectory import Episode as Episode
from mage_pl.core.trajectory import Group as Group
from mage_pl.core.trajectory import Memo as Memo
from mage_pl.core.trajectory import MetaEpisode as MetaEpisode
from mage_pl.core.trajectory import Reply as Reply
from mage_pl.core.trajectory import Step as Step
from mage_pl.core.trajectory import Turn as Turn
from mage_pl.rollout.model_opponents import Mirror as Mirror
from mage_pl.rollout.model_opponents import Snapshot as Snapshot

if typing.TYPE_CHECKING:
    from mage_pl.config.schema import plugin as plugin
    from mage_pl.config.sections import NamedPanel as NamedPanel
    from mage_pl.inference.agent import Agent as Agent
    from mage_pl.runs.run_folder import RunFolder as RunFolder
    from mage_pl.training.data import MageData as MageData
    from mage_pl.training.module import MageModule as MageModule

# Imported on first use: Lightning alone takes seconds.
_LAZY = {
    "plugin": "mage_pl.config.schema",
    "NamedPanel": "mage_pl.config.sections",
    "Agent": "mage_pl.inference.agent",
    "MageData": "mage_pl.training.data",
    "MageModule": "mage_pl.training.module",
    "RunFolder": "mage_pl.runs.run_folder",
}
__all__ = [k for k, v in (globals() | _LAZY).items() if k[0] != "_" and not inspect.ismodule(v)]


def __getattr__(name: str) -> typing.Any:
    if name in _LAZY:
        return getattr(importlib.import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'mage_pl' has no attribute '{name}'")
