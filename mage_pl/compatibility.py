"""Settings that are each valid, and cannot work together."""

from mage_pl.errors import ConfigError
from mage_pl.interfaces import Environment, Memory, Sampler
from mage_pl.settings import RolloutSettings, WarmStartSettings


def check(
    env: Environment,
    rollout: RolloutSettings,
    memory: Memory,
    sampler: Sampler,
    warm_start: WarmStartSettings,
    *,
    training: bool,
) -> None:
    reflects = memory.reflects and rollout.episodes > 1
    chooses_notes = reflects and rollout.reflection.format == "choice"
    if chooses_notes and not env.notes:
        raise ConfigError(
            "model.rollout.reflection.format is `choice`, and the environment has no `notes`"
        )
    if training and warm_start.steps and not reflects:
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
