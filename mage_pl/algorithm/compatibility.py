"""Settings that are each valid, and cannot work together."""

from mage_pl.config.sections import ModelConfig
from mage_pl.core.environment import Environment
from mage_pl.core.errors import ConfigError


def check(env: Environment, model: ModelConfig, *, training: bool) -> None:
    rollout, sampler = model.rollout, model.sampler
    reflects = model.memory.reflects and rollout.episodes > 1
    chooses_notes = reflects and rollout.reflection.format == "choice"
    if chooses_notes and not env.notes:
        raise ConfigError(
            "model.rollout.reflection.format is `choice`, and the environment has no `notes`"
        )
    if training and model.warm_start.steps and not reflects:
        raise ConfigError(
            "a warm start teaches reflections, and this memory or a single episode has none; "
            "set model.warm_start.steps to 0"
        )
    if sampler.text_only and training:
        raise ConfigError("model.sampler gives text only: it serves `test` and `play`, not `fit`")
    if sampler.text_only and (chooses_notes or rollout.action.format == "choice"):
        raise ConfigError(
            "model.sampler gives text only, and cannot constrain a reply: set the `format` of "
            "model.rollout.action and model.rollout.reflection to tagged or plain"
        )
