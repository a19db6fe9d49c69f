"""Supervised updates before the first step."""

from collections.abc import Iterator
from functools import partial

from mage_pl.algorithm.orchestrator import Orchestrator
from mage_pl.core.settings import WarmStartSettings
from mage_pl.rollout import scheduler
from mage_pl.rollout.responders import Teacher
from mage_pl.training.batch import MicroBatch
from mage_pl.training.loss import Terms, imitation_loss
from mage_pl.training.update import Updater


def run(
    settings: WarmStartSettings, orchestrator: Orchestrator, updater: Updater
) -> Iterator[float]:
    """Teach reflections to state what was seen, and yield each update's loss."""
    tasks, runner = orchestrator.tasks, orchestrator.runner

    def loss(batch: MicroBatch) -> Terms:
        return imitation_loss(batch.score(updater.policy, runner.settings.temperature))

    teach = partial(scheduler.play, responder=Teacher(updater.policy.chat))
    optimizer = updater.adamw()
    for step in range(settings.steps):
        drawn = tasks.sample(settings.tasks, "warm start", step)
        groups = scheduler.play_groups(drawn, 1, runner.settings, runner.memory, teach)
        # The teacher's moves have no tokens, so only its reflections are trained on.
        yield updater.update(updater.own_turns(groups), loss, optimizer, settings.lr)["loss"]
