"""Supervised updates before the first step."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch.distributed.tensor import DTensor, distribute_tensor

from mage_pl.algorithm.orchestrator import Orchestrator
from mage_pl.config.sections import ModelConfig
from mage_pl.core.environment import Environment
from mage_pl.core.errors import ConfigError, answering_for
from mage_pl.core.settings import WarmStartSettings, value_at
from mage_pl.core.trajectory import Turn
from mage_pl.model.shards import whole
from mage_pl.rollout import demonstrations, scheduler, teaching
from mage_pl.rollout.chat_template import ChatTemplate
from mage_pl.training.batch import MicroBatch
from mage_pl.training.loss import Terms, imitation_loss
from mage_pl.training.update import Updater

log = logging.getLogger(__name__)


def check(config: ModelConfig, envs: Sequence[Environment], tokenizer: Any) -> None:
    """Refuse demonstrations that cannot be had, before the weights are read."""
    settings, teacher = config.warm_start, teaching.teacher_of(config.warm_start)
    if (settings.demonstrations or teacher) and not settings.steps:
        log.warning("model.warm_start.steps is 0, so its demonstrations are not used.")
    elif teacher:
        refusals = []  # of a mix, it is enough that it can teach one part
        for env in envs:
            try:
                with answering_for("the teacher"):
                    teacher.check(env)
            except ConfigError as error:
                refusals.append(error)
        if len(refusals) == len(envs):
            raise ConfigError(f"{teaching.key_of(teacher)}: {refusals[0]}")
    elif settings.demonstrations:
        template = ChatTemplate(tokenizer, config.policy.chat_options)
        demonstrations.read(settings.demonstrations, settings.min_reward, template)


class WarmStart:
    """Each update follows from the seed and its number, so that it can stop and go on.

    Attributes:
        done: The updates made so far.
    """

    def __init__(
        self, settings: WarmStartSettings, orchestrator: Orchestrator, updater: Updater
    ) -> None:
        self._settings, self._updater, self._optimizer = settings, updater, updater.adamw()
        self._tasks, self._runner = orchestrator.tasks, orchestrator.runner
        self.done = 0

    def updates(self) -> Iterator[float]:
        """Make those that are left, and yield the loss of each."""
        settings = self._settings
        if self.done >= settings.steps:
            return
        from_file = settings.demonstrations not in (None, teaching.EXPERT)
        for turns in self._read() if from_file else self._played():
            lr = value_at(settings.lr, self.done)
            means = self._updater.update(turns, self._loss, self._optimizer, lr)
            self.done += 1
            yield means["loss"]

    def state_dict(self) -> dict[str, Any]:
        """Call it on every rank."""
        unfinished = self.done < self._settings.steps
        moments = self._optimizer.state_dict()["state"] if unfinished else {}
        saved = {n: {k: whole(v).cpu().clone() for k, v in s.items()} for n, s in moments.items()}
        return {"done": self.done, "optimizer": saved}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.done, parameters = state["done"], self._updater.parameters
        moments = {
            n: {name: _placed(value, parameters[n]) for name, value in saved.items()}
            for n, saved in state["optimizer"].items()
        }
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})

    def _loss(self, batch: MicroBatch) -> Terms:
        return imitation_loss(batch.score(self._updater.policy, self._runner.settings.temperature))

    def _played(self) -> Iterator[list[Turn]]:
        settings, runner = self._settings, self._runner
        teacher = teaching.teacher_of(settings)
        write = partial(teaching.lesson, self._updater.policy.chat)
        teach = partial(teaching.play, write=write, teacher=teacher)
        for step in range(self.done, settings.steps):
            drawn = self._tasks.sample(settings.tasks, "warm start", step)
            with answering_for("the teacher"):
                drawn = list(map(teacher.pose, drawn)) if teacher else drawn
                groups = scheduler.play_groups(drawn, 1, runner.settings, runner.memory, teach)
            self._tasks.used |= {id(task.env): task.env for task in drawn}
            turns = (turn for group in groups for meta in group.members for turn in meta.turns)
            if teacher and not step and not any(t.kind == "act" and t.reply.ids for t in turns):
                who = "it" if settings.teacher else "the environment's `expert`"
                raise ConfigError(
                    f"{teaching.key_of(teacher)}: {who} gave no move "
                    f"that can be used in {settings.tasks} tasks"
                )
            yield self._updater.own_turns(groups)

    def _read(self) -> Iterator[list[Turn]]:
        settings, policy, owns = self._settings, self._updater.policy, self._updater.ranks.owns
        assert settings.demonstrations
        shown = demonstrations.read(
            settings.demonstrations, settings.min_reward, policy.chat.template
        )
        (task,) = self._tasks.sample(1, "warm start")
        tools = getattr(task.env, "offered_tools", lambda _: ())(task)
        stream = demonstrations.shuffled(
            shown, policy.chat, policy.context, self._tasks.seed, tools
        )
        for step in range(settings.steps):
            batch = [next(stream) for _ in range(min(settings.tasks, len(shown)))]
            if step >= self.done:
                yield [turn for n, turns in enumerate(batch) if owns(n) for turn in turns]


def _placed(moment: torch.Tensor, parameter: torch.Tensor) -> torch.Tensor:
    if isinstance(parameter, DTensor) and moment.ndim:
        moment = moment.to(parameter.device)
        return distribute_tensor(moment, parameter.device_mesh, parameter.placements)
    return moment.clone()
