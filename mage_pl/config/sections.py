"""The config as one typed value, with every default. All commands read it; none needs torch to."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, cast

from mage_pl.config import interpolation, layers, paths, schema, secrecy
from mage_pl.config.trees import Tree
from mage_pl.core.environment import Environment, Opponent, Split
from mage_pl.core.errors import ConfigError, SettingError, require_positive, require_range
from mage_pl.core.loss import Loss
from mage_pl.core.plugins import Curriculum, Memory, Normalizer, Objective, Population
from mage_pl.core.sampler import Sampler
from mage_pl.core.settings import (
    MAX_META_EPISODES,
    LossSettings,
    OptimizerSettings,
    PanelSettings,
    PolicySettings,
    RolloutSettings,
    WarmStartSettings,
)
from mage_pl.core.teacher import Teacher
from mage_pl.files import documents, migrations

# Where we differ from Lightning, which has the trainer's other keys and reads them all.
_TRAINER = {
    "devices": 1,
    "max_steps": 150,
    "val_check_interval": 10,
    "check_val_every_n_epoch": None,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 1,
    "enable_model_summary": False,
    "inference_mode": False,
    "use_distributed_sampler": False,
}
_MAX_GROUP_SIZE = 10_000
_NOT_THE_TRAINERS = {  # with the value that does nothing, and the key to use
    "gradient_clip_val": (None, "model.optimizer.max_grad_norm"),
    "accumulate_grad_batches": (1, "data.groups"),
    "max_epochs": (None, "trainer.max_steps"),
}


@dataclass(frozen=True, kw_only=True)
class NamedPanel(PanelSettings):
    """A test panel that differs from training.

    Args:
        env: Fields to change in the training environment; or, with a `name`, another one.
        population: In place of the training opponents.
        episodes: In place of the number that was trained on.
    """

    env: dict[str, Any] | None = None
    population: Population | None = None
    episodes: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "episodes")


@dataclass(eq=False)
class DataConfig:
    """What is played.

    Args:
        env: The environment.
        population: The opponents, for an environment that has any.
        curriculum: Chooses among the training tasks.
        groups: Tasks in a step.
        group_size: Meta-episodes that share a task, an opponent and a seat.
        validation: The panel that picks `best.ckpt`.
        test: The panel of `mage test` that is called `in_domain`.
        panels: Further panels of `mage test`, by name.
        mix_opponents: Each member of a group draws its own opponent, as in the paper's ablation.
    """

    env: Environment
    population: Population | None = None
    curriculum: Curriculum = cast(Any, "uniform")
    groups: int = 16
    group_size: int = 8
    validation: PanelSettings = PanelSettings()
    test: PanelSettings = PanelSettings()
    panels: dict[str, NamedPanel] | None = None
    mix_opponents: bool = False

    def __post_init__(self) -> None:
        schema.build_named_plugins(self)
        require_positive(self, "groups")
        if self.group_size < 2:
            raise ConfigError(
                f"group_size must be at least 2, got {self.group_size}: "
                "advantages compare the members of a group"
            )
        require_range(self, "group_size", low=2, high=_MAX_GROUP_SIZE)
        require_range(self, "groups", low=1, high=MAX_META_EPISODES // self.group_size)

    def opponents(self, split: Split) -> list[Opponent]:
        return list(self.population.members(split)) if self.population else []


@dataclass(eq=False)
class ModelConfig:
    """Who plays, and how it learns.

    Args:
        policy: The language model.
        rollout: How a meta-episode is played.
        memory: What earlier episodes leave in the prompt.
        objective: What a meta-episode maximizes.
        normalizer: How returns become advantages.
        sampler: Where replies are sampled.
        loss: The loss.
        optimizer: The optimizer.
        warm_start: The supervised start.
    """

    policy: PolicySettings = PolicySettings()
    rollout: RolloutSettings = RolloutSettings()
    memory: Memory = cast(Any, "reflections")
    objective: Objective = cast(Any, "differential")
    normalizer: Normalizer = cast(Any, "gigpo")
    sampler: Sampler = cast(Any, "local")
    loss: LossSettings = LossSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    warm_start: WarmStartSettings = WarmStartSettings()

    def __post_init__(self) -> None:
        schema.build_named_plugins(self)
        if isinstance(name := self.loss.policy, str):
            self.loss = replace(self.loss, policy=schema.plugin(Loss, name))
        if isinstance(teacher := self.warm_start.teacher, str):
            self.warm_start = replace(self.warm_start, teacher=schema.plugin(Teacher, teacher))


@dataclass(eq=False)
class RunConfig:
    """What is kept in `trainer.default_root_dir`.

    Args:
        checkpoint_every: Steps between writes of `last.ckpt`. Validation and the end write it too.
        rollouts_every: Steps between saved rollouts; 0 for none.
        keep_rollouts: Keep only this many of the newest rollout files; null for all.
    """

    checkpoint_every: int = 10
    rollouts_every: int = 10
    keep_rollouts: int | None = 20

    def __post_init__(self) -> None:
        require_positive(self, "checkpoint_every", "keep_rollouts")
        require_range(self, "rollouts_every")


SECTIONS: dict[str, type] = {"data": DataConfig, "model": ModelConfig, "run": RunConfig}


@dataclass(kw_only=True)
class Config:
    """A checked config.

    Attributes:
    tree: Its plain form, with every default filled in and every path in full.
        from_variables: What in it came from environment variables.
    """

    version: int = migrations.VERSIONS["config"]
    seed_everything: int | bool | None = 0
    ckpt_path: str | None = None
    trainer: dict[str, Any] = field(default_factory=_TRAINER.copy)
    data: DataConfig
    model: ModelConfig
    run: RunConfig
    tree: Tree = field(init=False)
    from_variables: secrecy.Secrets = field(init=False)

    @classmethod
    def of(cls, args: Sequence[str], instances: Tree | None = None) -> "Config":
        """From `fit`'s flags. `instances` holds plugins by their keys, in place of the flags'."""
        line = layers.read_command_line(args)
        with documents.locating(line.places):
            return cls.read(line.layers, instances)

    @classmethod
    def read(cls, stacked: Sequence[Tree], instances: Tree | None = None) -> "Config":
        typed = layers.stack([defaults(), *stacked])
        tree = interpolation.resolve(typed)
        secrecy.require_whole(tree)
        schema.require_known(tree, [*defaults(), "extends", "plugins"], "")
        for key, instance in (instances or {}).items():
            *sections, name = key.split(".")
            reduce(getitem, sections, tree)[name] = instance
        if isinstance(tree["data"], dict) and tree["data"].get("env") is None:
            raise ConfigError("no environment is set: pass --config, such as --config kuhn_tiny")
        config: Config
        config, plain = schema.read_object(cls, tree, "")
        config.tree = paths.anchored(plain | {"trainer": config.trainer}, Path())
        config.from_variables = interpolation.from_variables(typed)
        located = {key: config.tree["model"]["policy"][key] for key in ("name", "adapter")}
        config.model.policy = replace(config.model.policy, **located)
        return config

    def __post_init__(self) -> None:
        """Refuse values that Lightning accepts, and then misreads, ignores or trips over."""
        for key in self.trainer.keys() - {"default_root_dir"}:
            self.trainer[key] = schema.as_number(self.trainer[key])  # 010 is no 8
        for key, (idle, ours) in _NOT_THE_TRAINERS.items():
            if self.trainer.get(key, idle) != idle:
                raise SettingError(
                    f"trainer.{key}", f"trainer.{key} has no effect here: set {ours}"
                )
        if isinstance(interval := self.trainer["val_check_interval"], int) and interval < 1:
            raise SettingError(
                "trainer.val_check_interval",
                "trainer.val_check_interval must be at least 1; "
                "for no validation, set trainer.limit_val_batches to 0",
            )
        if not 0 <= (seed := self.seed_everything or 0) < 2**32:
            raise SettingError(
                "seed_everything", f"seed_everything must be from 0 to {2**32 - 1}, got {seed}"
            )

    def seed(self) -> int:
        """As for Lightning, `true` asks for a new one."""
        return (
            secrets.randbits(32) if self.seed_everything is True else int(self.seed_everything or 0)
        )


def defaults() -> Tree:
    """The lowest layer. It names plugins, and lacks their fields."""
    tree = schema.defaults(Config) | {key: schema.defaults(cls) for key, cls in SECTIONS.items()}
    del tree["data"]["env"]  # it has none
    return tree
