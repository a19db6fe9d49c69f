"""For populations and curricula: an arena around a scripted agent, and runs to compare."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from helpers import Scripted, first_move, plain, read_rollouts
from lightning import Callback
from runs import state

from mage_pl import Chance, Episode, Group, MetaEpisode
from mage_pl.core.chance import derive
from mage_pl.evaluation import evaluate
from mage_pl.rollout import scheduler, tasks
from mage_plugins.memories import Reflections

SMALL = ["--data.groups=4", "--data.group_size=2", "--data.validation.tasks=2"]


@dataclass
class ScriptedArena:
    env: object
    answer: object = first_move
    step: int = 0
    settings: object = field(default_factory=plain)

    def chance(self, *names):
        return Chance(derive(self.step, *names))

    def tasks(self, count, opponent=None):
        chance, pool = self.chance("tasks"), [replace(opponent, weight=1)] if opponent else []
        return [tasks.draw(self.env, pool, "train", chance) for _ in range(count)]

    def play(self, tasks, size, episodes=None):
        settings = evaluate.whole(self.settings, episodes)
        return scheduler.play_groups(
            tasks, size, settings, Reflections(), Scripted(self.answer).play
        )

    def exact_rewards(self, tasks):
        play = Scripted(self.answer).play
        return evaluate.exact_rewards(tasks, self.settings, Reflections(), play)

    def snapshot(self):
        return {"taken_at": self.step}

    def cached(self, key, measure):
        return measure()


def group(task, *rewards):
    """A member for each reward, in the environment's own units. One above 0 is a success."""
    episodes = [Episode("", reward * task.env.reward_scale, reward > 0) for reward in rewards]
    return Group(task, [MetaEpisode(task, [episode]) for episode in episodes])


def comparable(value):
    """A state with lists in place of tensors, for `==` and for JSON."""
    if isinstance(value, dict):
        return {str(key): comparable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    return value.tolist() if isinstance(value, torch.Tensor) else value


def whole_and_halves(fit, *flags):
    """Trains for 6 steps, and for 3 and 3. They must be equal. Gives the plugins' state."""
    for folder, steps in (("whole", 6), ("halves", 3), ("halves", 6)):
        fit(folder, *SMALL, *flags, steps=steps)
    assert read_rollouts("halves") == read_rollouts("whole")
    same = comparable(state("halves")) == comparable(state("whole"))  # too large for a diff
    assert same
    return state("whole")["plugins"]


class Beliefs(Callback):
    """Each rank writes its plugins' state to RUN/beliefs_N.json."""

    def on_train_end(self, trainer, module):
        states = {
            name: plugin.state_dict() for name, plugin in module.orchestrator().plugins.items()
        }
        path = Path(trainer.default_root_dir) / f"beliefs_{trainer.global_rank}.json"
        path.write_text(json.dumps(comparable(states)))


class Sabotage(Callback):
    """In the third step, sends a signal or fills the disk."""

    action = None

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 2 and Sabotage.action:
            Sabotage.action()
