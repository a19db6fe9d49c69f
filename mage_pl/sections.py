"""Reads parts of `fit`'s config for the commands that import no torch."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mage_pl import config, documents, schema, settings
from mage_pl.errors import ConfigError
from mage_pl.interfaces import Environment, Population

# What `fit` takes from Lightning and from the signatures of its sections. A test compares them.
DEFAULTS: config.Tree = schema.to_plain(
    {
        "version": config.VERSION,
        "seed_everything": 0,
        "ckpt_path": None,
        "trainer": {"devices": 1, "max_steps": 150, "val_check_interval": 10},
        "run": {"checkpoint_every": 10, "rollouts_every": 10, "keep_rollouts": 20},
        "data": {
            "env": None,
            "population": None,
            "curriculum": "uniform",
            "groups": 16,
            "group_size": 8,
            "validation": settings.PanelSettings(),
            "test": settings.PanelSettings(),
            "panels": None,
            "mix_opponents": False,
        },
        "model": {
            "policy": settings.PolicySettings(),
            "rollout": settings.RolloutSettings(),
            "memory": "reflections",
            "objective": "differential",
            "normalizer": "gigpo",
            "sampler": "local",
            "loss": settings.LossSettings(),
            "optimizer": settings.OptimizerSettings(),
            "warm_start": settings.WarmStartSettings(),
        },
    }
)


@dataclass(frozen=True)
class Sections:
    """A stacked config. A value is resolved and checked only when it is read."""

    tree: config.Tree
    places: Sequence[documents.Places] = ()

    @classmethod
    def of(cls, args: Sequence[str]) -> "Sections":
        line = config.read_command_line(args)
        tree = config.stack([DEFAULTS, *line.layers])
        with documents.locating(line.places):
            config.require_known(tree, DEFAULTS)
            for section in ("data", "model", "run"):
                _require_known(tree[section], DEFAULTS[section], section)
        return cls(tree, line.places)

    def read(self, hint: Any, key: str) -> Any:
        with documents.locating(self.places):
            return schema.read(hint, self.value(key), key)[0]

    def value(self, key: str) -> Any:
        """`None` if it is not set. OmegaConf is slow, so it is asked only to interpolate."""
        value: Any = self.tree
        for part in key.split("."):
            if "${" in str(value) and not isinstance(value, dict):
                break
            value = value.get(part) if isinstance(value, dict) else None
        return config.select(self.tree, key) if "${" in str(value) else value

    def env(self) -> Environment:
        if self.tree["data"]["env"] is None:
            raise ConfigError("no environment is set: pass --config, such as --config kuhn_tiny")
        env: Environment = self.read(Environment, "data.env")
        return env

    def population(self) -> Population | None:
        population: Population | None = self.read(Population | None, "data.population")
        return population

    def seed(self) -> int:
        """As for Lightning, `true` asks for a new one."""
        seed = self.read(int | bool | None, "seed_everything")
        return secrets.randbits(32) if seed is True else int(seed or 0)


def _require_known(values: Any, known: config.Tree, key: str) -> None:
    """In a section, and in the settings inside it."""
    config.require_known(values, known, key)
    for name, inner in known.items():
        if inner and isinstance(inner, dict) and isinstance(values.get(name), dict):
            _require_known(values[name], inner, f"{key}.{name}")
