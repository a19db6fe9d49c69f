"""Opponents that are language models."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mage_pl import (
    ConfigError,
    Memory,
    PolicySettings,
    ReplySettings,
    RolloutSettings,
    Sampler,
    plugin,
)
from mage_pl.core.prompt_settings import PromptSettings
from mage_pl.rollout.model_opponents import ModelOpponent
from mage_pl.rollout.responders import Responder
from mage_pl.rollout.runner import Runner
from mage_pl.support import user_path

if TYPE_CHECKING:
    from mage_pl.inference.local_model import LocalModel


@dataclass(kw_only=True)
class CheckpointPlayer(ModelOpponent):
    """Another run's agent, with its own model, replies and memory."""

    path: str
    temperature: float = 1.0

    def prepare(self) -> None:
        self.ways()[1].prepare()

    def ways(self) -> tuple[RolloutSettings, Memory]:
        return self._stored.rollout, self._stored.memory

    def responder(self, runner: Runner) -> AbstractContextManager[Responder]:
        return self._stored.runner(runner).alone(self.temperature)

    @cached_property
    def _stored(self) -> "LocalModel":
        from mage_pl.inference.local_model import LocalModel  # listing plugins imports no torch

        return LocalModel.stored(user_path(self.path))


@dataclass(kw_only=True)
class ModelPlayer(ModelOpponent):
    """Any Hugging Face model, by name or folder, sampled in this process."""

    path: str
    memory: Memory | None = None  # null for none
    reply: ReplySettings = field(default_factory=ReplySettings)
    prompts: PromptSettings = field(default_factory=PromptSettings)
    chat_options: dict[str, Any] = field(default_factory=dict)
    temperature: float = 0.7

    def __post_init__(self) -> None:
        super().__post_init__()
        free = self.reply if self.reply.format != "choice" else replace(self.reply, format="plain")
        settings = RolloutSettings(action=self.reply, reflection=free, prompts=self.prompts)
        self._ways = settings, self.memory or plugin(Memory, "none")

    def prepare(self) -> None:
        self._model.memory.prepare()

    def ways(self) -> tuple[RolloutSettings, Memory]:
        return self._ways

    def responder(self, runner: Runner) -> AbstractContextManager[Responder]:
        return self._model.runner(runner).alone(self.temperature)

    @cached_property
    def _model(self) -> "LocalModel":
        from mage_pl.inference.local_model import LocalModel

        settings = PolicySettings(name=self.path, lora=None, chat_options=self.chat_options)
        return LocalModel.pretrained(settings, *self._ways)


@dataclass(kw_only=True)
class SamplerPlayer(ModelOpponent):
    """A model behind an endpoint, which sees the game as an agent in its seat would."""

    sampler: Sampler
    memory: Memory | None = None  # null for none
    reply: ReplySettings = field(default_factory=ReplySettings)
    prompts: PromptSettings = field(default_factory=PromptSettings)
    temperature: float = 0.7

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.sampler.text_only:
            raise ConfigError(
                "an opponent's sampler must play a model of its own, as `openai` does. "
                "A checkpoint never names a server: add --config with the run's config.yaml"
            )
        if self.reply.format == "choice":
            raise ConfigError("an endpoint cannot constrain a reply: choose another format")
        settings = RolloutSettings(action=self.reply, reflection=self.reply, prompts=self.prompts)
        self._ways = settings, self.memory or plugin(Memory, "none")

    def prepare(self) -> None:
        self.sampler.check(PolicySettings())
        self.ways()[1].prepare()

    def ways(self) -> tuple[RolloutSettings, Memory]:
        return self._ways

    def responder(self, runner: Runner) -> AbstractContextManager[Responder]:
        own = replace(runner, policy=None, sampler=self.sampler, settings=self.ways()[0])
        return own.alone(self.temperature)
