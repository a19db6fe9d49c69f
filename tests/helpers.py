"""Scripted agents and shipped settings, for tests that need no model."""

import json
from functools import partial
from pathlib import Path

from mage_pl import Environment, Population, Reply, ReplySettings, RolloutSettings, Task
from mage_pl.config import layers, schema
from mage_pl.rollout import scheduler
from mage_pl.rollout.meta_episode import Match
from mage_plugins.memories import Reflections

ROOT = Path(__file__).resolve().parent.parent
CHOICE, PLAIN = ReplySettings(format="choice"), ReplySettings(format="plain")


class Scripted:
    """Answers each question with `answer(ask)`: a text, or a whole Reply."""

    def __init__(self, answer):
        self.answer, self.asked, self._ready = answer, [], []

    def submit(self, key, ask):
        self.asked.append(ask)
        reply = self.answer(ask)
        self._ready.append(
            (key, reply if isinstance(reply, Reply) else Reply(reply, ask.prompt.text()))
        )

    def poll(self):
        ready, self._ready = self._ready, []
        return ready

    @property
    def play(self):
        return partial(scheduler.play, responder=self)


def first_move(ask):
    return ask.legal[0] if ask.kind == "act" else "a note"


def plain(**changes):
    return RolloutSettings(**{"action": PLAIN, "reflection": PLAIN, **changes})


def play_one(env, answer=first_move, settings=None, memory=None, forgets=False, **task):
    match = Match(
        Task(env, **{"seed": 0, **task}), 0, settings or plain(), memory or Reflections(), forgets
    )
    return scheduler.play([match], Scripted(answer))[0]


def game(name, **fields):
    """A shipped game's environment, and the paper's pool for it."""
    data = layers.stack(layers.load(f"games/{name}"))["data"]
    env = schema.read(Environment, data["env"] | fields, "env")[0]
    return env, schema.read(Population, data["population"], "population")[0].opponents


def read_rollouts(folder):
    files = sorted(Path(folder).glob("rollouts/*.jsonl"))
    return [json.loads(line) for path in files for line in path.read_text().splitlines()]
