"""Warm starts that imitate chats, stored rollouts or an expert."""

import io
import json
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import Scripted, plain
from toys import Corridor, Doors

import mage_pl
from mage_pl import ConfigError, ReplySettings, ScratchSettings, Task, WarmStartSettings
from mage_pl.core.ranks import Ranks
from mage_pl.files import records
from mage_pl.model import scratch
from mage_pl.rollout import demonstrations, scheduler, teaching
from mage_pl.rollout.chat import Chat
from mage_pl.training import warm_start
from mage_pl.training.update import Updater
from mage_plugins.memories import Reflections

CHAT = Chat(scratch.tokenizer(ScratchSettings()), {}, [], 1000)
USER, REPLY = {"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}
GOOD = {"messages": [USER, REPLY]}


@dataclass
class Guided(Doors):
    """Its expert remembers where the prize was."""

    def expert(self, task, seen):
        return seen[0][-1].note if len(seen) > 1 else None


def taught(*rows, min_reward=None, name="chats.jsonl", chat=CHAT):
    """The prompts and the replies that would be trained on, from their tokens."""
    if rows:
        Path(name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    shown = demonstrations.read(name, min_reward, chat.template)
    replies = [turn.reply for each in shown for turn in each.turns(chat)]
    assert all(reply.ids[-1] in chat.stop for reply in replies)
    return [(chat.decode(r.prompt_ids), chat.decode(r.ids)) for r in replies]


@pytest.mark.parametrize(
    "row",
    [
        GOOD,
        [GOOD],
        {"Messages": [USER, {"role": "Assistant", "content": [{"type": "text", "text": "A"}]}]},
        {"messages": [USER, REPLY, USER]},
        {"prompt": "Q", "completion": "A"},
        {"prompt": [USER], "completion": [REPLY]},
        {"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]},
    ],
)
def test_a_chat_in_each_layout(row):
    assert taught(row) == [("Q<|reply|>", "A")]


def test_only_the_agents_messages_are_taught():
    system, tool = {"role": "system", "content": "S"}, {"role": "tool", "content": "T"}
    both = [("S<|end|>Q<|reply|>", "A"), ("S<|end|>Q<|reply|>A<|end|>T<|reply|>", "A")]
    assert taught({"messages": [system, USER, REPLY, tool, REPLY]}) == both
    assert taught({"messages": [system, USER, REPLY | {"weight": 0}, tool, REPLY]}) == both[1:]
    assert taught({"prompt": [system, USER, REPLY, tool], "completion": "A"}) == both[1:]


def test_a_reply_goes_on_from_a_thought_that_the_template_opens():
    tokenizer = scratch.tokenizer(ScratchSettings())
    tokenizer.chat_template += "<think>\n"
    rows = ({"prompt": "Q", "completion": text} for text in ("A", "<think>\nHm.</think>A"))
    replies = [reply for _, reply in taught(*rows, chat=Chat(tokenizer, {}, [], 99))]
    assert replies == ["</think>A", "Hm.</think>A"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": "Q A"}, "needs `messages`"),
        (7, "needs `messages`"),
        ({"messages": "Q"}, "a list of messages"),
        ({"messages": [USER]}, "no reply"),
        ({"messages": [USER, {"role": "robot", "content": "A"}]}, "the role 'robot'"),
        ({"messages": [USER, {"role": "assistant"}]}, "must be text"),
        ({"version": 1, "turns": [{}]}, "not a whole rollout"),
    ],
)
def test_a_few_bad_rows_are_left_out_and_many_are_refused(row, message, caplog):
    assert len(taught(GOOD, row, GOOD)) == 2 and "chats.jsonl, line 2" in caplog.text
    with pytest.raises(ConfigError, match=f"2 rows cannot be used.*line 2: .*{message}"):
        taught(GOOD, row, row)


@pytest.mark.parametrize(
    ("text", "message"), [(None, "no file"), ("\n", "is empty"), ('\n{"a"', "line 2: broken JSON")]
)
def test_a_file_that_holds_nothing(text, message):
    if text:
        Path("chats.jsonl").write_text(text)
    with pytest.raises(ConfigError, match=message):
        taught()


def test_every_chat_is_used_once_a_pass_and_one_that_is_too_long_never(caplog):
    taught(*({"prompt": "Q", "completion": text} for text in ("a", "b", "c", "d" * 50)))
    shown = demonstrations.read("chats.jsonl", None, CHAT.template)
    drawn = [t.reply.text for (t,) in islice(demonstrations.shuffled(shown, CHAT, 20, 0), 30)]
    passes = {"".join(drawn[n : n + 3]) for n in range(0, 30, 3)}
    assert len(passes) > 1 and all(sorted(each) == list("abc") for each in passes)
    assert caplog.text.count("line 4: it is longer") == 1
    with pytest.raises(ConfigError, match="most cannot be used"):
        next(demonstrations.shuffled(shown, CHAT, 2, 0))


def test_of_a_runs_rollouts_the_good_episodes_are_taught_with_their_reflections():
    def store(ending):
        texts = iter(["lose", "first note", "", "win", "second note", "lose"])
        agent = Scripted(lambda ask: mage_pl.Reply(next(texts), f"?{ending}"))
        groups = scheduler.play_groups([Task(Bet(), 0)], 1, plain(), Reflections(), agent.play)
        Path("run/rollouts/step_00000000.jsonl").write_text(records.rollouts(0, groups))

    class Bet(Corridor):
        def play(self, task, start, luck):
            won = (yield mage_pl.Observation("?")) == "win"
            return mage_pl.Outcome("Over.", 1.0 if won else -1.0, won)

    Path("run/rollouts").mkdir(parents=True)
    store("<|reply|>")
    assert taught(name="run") == [("?<|reply|>", "first note"), ("?<|reply|>", "win")]
    assert taught(name="run", min_reward=1) == taught(name="run/rollouts")
    assert len(taught(name="run", min_reward=-1)) == 5
    with pytest.raises(ConfigError, match="no episode in run has a reward of at least 2"):
        taught(name="run", min_reward=2)
    store("<|im_start|>assistant\n")
    with pytest.raises(ConfigError, match="another chat template"):
        taught(name="run")


@pytest.mark.parametrize("form", ["choice", "tagged", "boxed"])
def test_an_experts_moves_are_taught_and_random_ones_are_not(form):
    settings = plain(action=ReplySettings(format=form))
    play = partial(teaching.play, write=partial(teaching.lesson, CHAT), teacher=teaching.Expert())
    tasks = [Task(Guided(), seed) for seed in range(6)]
    for group in scheduler.play_groups(tasks, 1, settings, Reflections(), play):
        (meta,) = group.members
        assert [bool(turn.reply.ids) for turn in meta.turns] == [False, True, True, True, True]
        assert all(episode.success for episode in meta.episodes[1:])


def test_what_cannot_be_imitated_is_refused_before_the_weights_are_read():
    def check(env, **fields):
        model = mage_pl.MageModule(warm_start=WarmStartSettings(steps=1, **fields))
        warm_start.check(model.config, [env], scratch.tokenizer(ScratchSettings()))

    check(Guided(), demonstrations="expert")
    with pytest.raises(ConfigError, match="Doors has no `expert`"):
        check(Doors(), demonstrations="expert")
    with pytest.raises(ConfigError, match="no file absent"):
        check(Doors(), demonstrations="absent")
    with pytest.raises(ConfigError, match="min_reward filters stored rollouts"):
        check(Doors(), min_reward=1)


@pytest.mark.parametrize("source", ["expert", "chats.jsonl"])
def test_it_learns_and_goes_on_after_a_stop_as_if_there_had_been_none(source):
    taught(*({"prompt": f"Q{n}", "completion": "yes"} for n in range(5)))
    settings = WarmStartSettings(steps=6, tasks=2, lr=1e-2, demonstrations=source)

    def started():
        policy = mage_pl.PolicySettings(
            name="scratch", lora=None, scratch=ScratchSettings(layers=1)
        )
        model, data = mage_pl.MageModule(policy, plain()), mage_pl.MageData(Guided())
        model.prepare(data, "fit")
        model.load_policy("32-true")
        parts = SimpleNamespace(tasks=data.task_source(0), runner=model.runner())
        updater = Updater(model.policy, model.config.optimizer, OneRank(), torch.Tensor.backward)
        return warm_start.WarmStart(settings, parts, updater), model.policy

    (whole, _), (first, weights), (second, resumed) = started(), started(), started()
    losses, before = list(whole.updates()), list(islice(first.updates(), 2))
    torch.save(first.state_dict(), file := io.BytesIO())
    resumed.load_state_dict(weights.state_dict())
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert before + list(second.updates()) == losses
    assert losses[-1] < 0.8 * losses[0]
    assert second.state_dict() == {"done": 6, "optimizer": {}}


class OneRank(Ranks):
    def syncing(self, last):
        return nullcontext()
