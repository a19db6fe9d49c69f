"""A system message, and templates for the parts of a prompt."""

from dataclasses import fields, replace

import pytest
from helpers import Scripted, game, plain, play_one, read_rollouts
from toys import Corridor, Doors

from mage_pl import ConfigError, Memory, Message, Reply, RolloutSettings, Task, plugin
from mage_pl.config import layers
from mage_pl.core.prompt_settings import PromptSettings
from mage_pl.rollout import scheduler
from mage_pl.rollout.meta_episode import Match
from mage_plugins.memories import Reflections

FULL = PromptSettings(**layers.stack(layers.load("prompts/full"))["model"]["rollout"]["prompts"])


def asked(prompts, memory="both", forgets=False, **settings):
    """The chats of a meta-episode of Kuhn poker, with an invalid move and a note of markup."""
    env, pool = game("kuhn")
    agent = Scripted(lambda ask: "{{ 6 * 7 }}" if len(agent.asked) == 1 else [*ask.legal, "{%"][0])
    settings = plain(prompts=prompts, **settings)
    match = Match(Task(env, 0, opponent=pool[0]), 0, settings, plugin(Memory, memory), forgets)
    scheduler.play([match], agent)
    return [ask.prompt.messages() for ask in agent.asked]


@pytest.mark.parametrize("memory", ["both", "chat"])
def test_templates_that_give_their_defaults_change_nothing(memory):
    same = PromptSettings(**{part.name: "{{ default }}\n" for part in fields(PromptSettings)})
    assert asked(replace(same, system=None), memory) == asked(PromptSettings(), memory)


def test_each_part_in_its_place():
    prompts = PromptSettings(
        system="S{{ episodes }}\n",
        rules="<{{ default }}>",
        memory="Known:",
        memo="{{ title }}/{{ text }}/{{ won }}/{{ reward }}",
        heading="H{{ episode }}",
        observation="[{{ default }}]",
        move="did {{ action }}",
        invalid="{{ reason }} {{ answer }}",
        choices="{{ choices | join('|') }}",
        act="A{{ turn }}/{{ turns }} {{ format }}",
        reflect="R{{ reward }}",
    )
    texts = iter(["{{ up }}", "", Reply(cut=True), "right", "{{ note }}", "left"])
    agent = Scripted(lambda ask: next(texts))
    settings = plain(episodes=2, prompts=prompts)
    (meta,) = scheduler.play([Match(Task(Doors(), 0), 0, settings, Reflections())], agent)
    won = meta.episodes[0].success
    first, *_, reflection, last = (ask.prompt.messages() for ask in agent.asked)
    assert first == (
        Message("system", "S2\n"),
        Message("user", "<Pick.>\n\nH1\n[?]\nleft|right\nA1/10 plain"),
    )
    assert "[?]\nillegal {{ up }}\nunreadable \ncut \ndid right\n[It was" in reflection[1].content
    assert reflection[1].content.endswith(f"]\nR{int(won)}")
    assert f"\n\nKnown:\nNote 1/{{{{ note }}}}/{won}/{int(won)}\nH2\n[?]" in last[1].content


def test_the_full_set_says_more_and_the_control_is_prompted_as_a_first_episode():
    chats = asked(FULL, "reflections")
    text = "\n".join(message.content for chat in chats for message in chat)
    for said in ("careful player", "same opponent", "This is episode 3", "success, reward "):
        assert said in text
    assert '"{{ 6 * 7 }}" is not legal here.' in text and "the opponent do" in text
    for memory in ("reflections", "chat"):
        control = asked(FULL, memory, forgets=True)
        assert control.count(chats[0] if memory == "reflections" else control[0]) == 3


@pytest.mark.parametrize(("turns", "question"), [(5, "You succeeded."), (1, "did not succeed.")])
def test_the_full_set_asks_by_the_outcome(turns, question):
    meta = play_one(Corridor(max_turns=turns), lambda ask: "go", plain(prompts=FULL))
    prompt = next(turn.reply.prompt for turn in meta.turns if turn.kind == "reflect")
    assert question in prompt and "opponent" not in prompt


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ episode", "not a valid template"),
        ("{{ episod }}", "did you mean 'episode'"),
        ("{% if episode == 9 %}{{ task }}{% endif %}", "unknown variable 'task'"),
        ("{{ default.__class__ }}", "starts with _"),
        ("{{ default['__class__'] }}", "fails"),
        ("{% include 'other' %}", "no other file"),
        ("{{ 'a' * 10000000000 }}", "more than 10,000,000"),
        ("{{ default | random }}", "not a valid template"),
        ("{{ 1 // (episode - 2) }}", "by zero"),
    ],
)
def test_a_bad_template_is_refused_with_the_config(template, message):
    with pytest.raises(ConfigError, match=f"^act .*{message}"):
        PromptSettings(act=template)


def test_a_task_may_open_with_a_chat_and_have_a_format_of_its_own():
    class Quiz(Corridor):
        reply_format = "bare"

        def opening_messages(self, task):
            return Message("system", "B"), Message("user", "1?"), Message("assistant", "1")

    agent, settings = (
        Scripted(lambda ask: "go"),
        RolloutSettings(prompts=PromptSettings(system="A")),
    )
    scheduler.play([Match(Task(Quiz(), 0), 0, settings, Reflections())], agent)
    said = [message.content for message in agent.asked[0].prompt.messages()]
    assert said == ["A\n\nB", "1?", "1", "Walk.\n\nThis episode:\nat 0"]


def test_the_system_message_is_in_the_rollouts_and_a_mistake_names_its_key(fit):
    err = fit("run", "--model.rollout.prompts.system=Be {% if %}", status=2).err
    assert "model.rollout.prompts: system is not a valid template" in err
    small = "--data.groups=1", "--trainer.limit_val_batches=0"
    fit("run", "--model.rollout.prompts.system=Be brief.", *small, steps=1)
    turns = [turn for line in read_rollouts("run") for turn in line["turns"]]
    assert turns and all(turn["prompt"].startswith("Be brief.<|end|>") for turn in turns)
