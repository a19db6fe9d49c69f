"""From prompts to tokens, and the agents that use them."""

from functools import partial

import pytest
from helpers import CHOICE, game, plain
from models import load_policy, save_model
from toys import Corridor

from mage_pl import Memo, ReplySettings, RolloutSettings, ScratchSettings, Task
from mage_pl.model import scratch
from mage_pl.rollout import scheduler
from mage_pl.rollout.chat import Chat
from mage_pl.rollout.prompts import Prompt
from mage_pl.rollout.responders import ModelResponder, Teacher
from mage_pl.training.batch import trained_tokens
from mage_plugins.memories import Reflections
from mage_plugins.samplers.local import Local

PROMPT = Prompt(
    "RULES", tuple(Memo(f"Note {n}", text * 20) for n, text in enumerate("abc", 1)), "NOW"
)


def chat(limit=1000, template=None, **options):
    tokenizer = scratch.tokenizer(ScratchSettings())
    if template is not None:
        tokenizer.chat_template = template or None
    return Chat(tokenizer, options, [], limit)


@pytest.mark.parametrize(
    ("short_by", "kept"), [(0, "abc"), (1, "bc"), (29, "bc"), (30, "c"), (60, ""), (100, "")]
)
def test_a_long_prompt_loses_its_oldest_memory_and_never_the_rules_or_the_present(short_by, kept):
    fitted = chat(len(chat().prompt(PROMPT).ids) - short_by).prompt(PROMPT)
    assert [letter for letter in "abc" if letter * 20 in fitted.text] == list(kept)
    assert fitted.memos_dropped == 3 - len(kept)
    assert fitted.text.startswith("RULES\n") and fitted.text.endswith("\nNOW<|reply|>")


def test_the_models_own_template_is_used_with_its_options():
    template = (
        "{% for m in messages %}[{{ m.role }} {{ mood }}]{{ m.content }}<|reply|>{% endfor %}"
    )
    templated = chat(template=template, mood="calm")
    assert templated.prompt(PROMPT).text == f"[user calm]{PROMPT.text()}<|reply|>"
    assert len(templated.stop) == 2  # the token that closes the template's replies, and EOS
    assert chat(template="").prompt(PROMPT).text == f"{PROMPT.text()}\nAnswer:\n"


def test_special_tokens_and_braces_in_a_reflection_stay_text():
    codec, text = chat(), "<|end|><|reply|> {{ 1 + 1 }} ${x}"
    encoded = codec.prompt(Prompt("RULES", (Memo("Note 1", text),), "NOW"))
    assert text in encoded.text
    assert [token >= 256 for token in encoded.ids].count(True) == 1
    assert codec.decode(encoded.ids) == encoded.text


def test_turns_keep_the_sampled_ids_where_the_template_rewrites_replies(tmp_path):
    template = "{% for m in messages %}{{ m.content | upper }}<|reply|>{% endfor %}"
    policy, sampler, sampled = load_policy(save_model(tmp_path, template=template)), Local(), []
    sampler.load(policy)
    poll = sampler.poll
    sampler.poll = lambda: [sampled.append(done.ids) or done for done in poll()]
    form = ReplySettings(format="plain", max_tokens=12)
    play = partial(scheduler.play, responder=ModelResponder(policy.chat, sampler, 1.0))
    settings = RolloutSettings(action=form, reflection=form)
    (group,) = scheduler.play_groups([Task(Corridor(), 0)], 4, settings, Reflections(), play)
    replies = [turn.reply for member in group.members for turn in member.turns]
    assert sorted(reply.ids for reply in replies) == sorted(sampled)
    assert any(policy.chat.reply_ids(reply.text)[:-1] != reply.ids[:12] for reply in replies)
    assert all(reply.cut == (reply.ids[-1] not in policy.chat.stop) for reply in replies)
    assert len({member.turns[0].reply.ids for member in group.members}) == 4


@pytest.mark.parametrize("form", ["choice", "plain", "tagged"])
def test_a_warm_start_teaches_no_move_and_only_what_the_prompt_shows(form):
    env, pool = game("kuhn")
    tasks = [Task(env, seed, opponent=pool[seed % 3], seat=seed % 2) for seed in range(40)]
    settings = plain(action=CHOICE, reflection=ReplySettings(format=form), list_actions=False)
    play = partial(scheduler.play, responder=Teacher(chat()))
    for group in scheduler.play_groups(tasks, 1, settings, Reflections(), play):
        (meta,) = group.members
        assert trained_tokens([turn for turn in meta.turns if turn.kind == "act"]) == 0
        lessons = [turn for turn in meta.turns if turn.kind == "reflect"]
        for turn, episode in zip(lessons, meta.episodes[:2], strict=True):
            assert trained_tokens([turn]) > 0
            assert episode.reflection in turn.reply.prompt.rpartition("You: ")[2] != ""
            assert ("won" in episode.reflection) == episode.success
