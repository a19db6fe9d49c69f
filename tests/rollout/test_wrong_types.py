"""A memory or a sampler that gives a wrong type is named."""

from dataclasses import replace

import numpy
import pytest
from helpers import CHOICE, PLAIN, plain, play_one
from toys import Doors

from mage_pl import Completion, ConfigError, Memo, Message, ScratchSettings, Task
from mage_pl.model import scratch
from mage_pl.rollout import scheduler
from mage_pl.rollout.chat import Chat
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.responders import ModelResponder
from mage_plugins.memories import NoMemory

CHAT = Chat(scratch.tokenizer(ScratchSettings()), {}, [], 1000)


def remembering(hook, given):
    return type("Mine", (NoMemory,), {hook: lambda self, *args: given})()


@pytest.mark.parametrize(
    ("hook", "given"),
    [
        ("recall", None),
        ("recall", "a note"),
        ("recall", ["a note"]),
        ("recall", Memo("a", "b")),
        ("recall", [Memo("a", None)]),
        ("recall", [Memo("a", "b", ("question", "reply"))]),
        ("recall", [Memo("a", "b", episode=0)]),
        ("retrieve", [("a", "b")]),
        ("digest", None),
        ("digest", (question for question in [7])),
    ],
)
def test_a_memory(hook, given):
    with pytest.raises(ConfigError, match=rf"model.memory: Mine.{hook} must give .*, and gave"):
        play_one(Doors(), memory=remembering(hook, given))


def sample(change, form=PLAIN, memory=None):
    class Mine:
        def submit(self, request):
            ids = CHAT.reply_ids("left")
            self.done = Completion(request.key, ids, (0.0,) * len(ids), "stop")

        def poll(self):
            return change(self.done)

    match = Match(Task(Doors(), 0), 0, plain(episodes=1, action=form), memory or NoMemory())
    return scheduler.play([match], ModelResponder(CHAT, Mine(), 1.0, vocabulary=258))[0]


@pytest.mark.parametrize(
    "change",
    [
        lambda done: None,
        lambda done: done,
        lambda done: ["left"],
        lambda done: [done, done],
        lambda done: [replace(done, key=9)],
        lambda done: [replace(done, finish="eos")],
        lambda done: [replace(done, text=None)],
        lambda done: [replace(done, ids="left!")],
        lambda done: [replace(done, ids=(258,) * 5)],
        lambda done: [replace(done, ids=(1,) * 5)],
        lambda done: [replace(done, logprobs=None)],
        lambda done: [replace(done, logprobs=())],
    ],
)
def test_a_sampler(change):
    with pytest.raises(ConfigError, match=r"model.sampler: Mine.poll must give .*, and gave"):
        sample(change, CHOICE)


def test_lists_and_arrays_pass_for_tuples():
    memory = remembering("recall", iter([Memo("a", 1, [Message("assistant", "b")])]))
    meta = sample(lambda d: [replace(d, ids=numpy.array(d.ids), logprobs=[0] * 5)], memory=memory)
    assert meta.turns[0].reply.ids == CHAT.reply_ids("left")
    assert "a: <|reply|>b<|end|>1\n" in meta.turns[0].reply.prompt
