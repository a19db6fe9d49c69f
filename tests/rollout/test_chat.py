"""From prompts to tokens, and the agents that use them."""

from functools import partial

import pytest
from helpers import CHOICE, game, plain
from hypothesis import given
from hypothesis import strategies as st
from models import load_policy, save_model
from toys import Corridor

from mage_pl import (
    ConfigError,
    Memo,
    Message,
    ReplySettings,
    RolloutSettings,
    ScratchSettings,
    Task,
)
from mage_pl.model import scratch
from mage_pl.rollout import scheduler, teaching
from mage_pl.rollout.chat import Chat
from mage_pl.rollout.prompts import Prompt
from mage_pl.rollout.responders import ModelResponder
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


@given(
    st.lists(st.tuples(st.integers(0, 300), st.sampled_from([0.01, 0.3, 1, 3])), max_size=60),
    st.integers(1, 2000),
)
def test_the_fewest_memos_are_dropped_however_tokens_and_characters_relate(memos, limit):
    def size(dropped):
        return 5 + sum(1 + length * rate for length, rate in memos[dropped:])

    prompt = Prompt("", tuple(Memo("", "x" * length) for length, _ in memos), "")
    fewest = next((n for n in range(len(memos)) if size(n) <= limit), len(memos))
    assert prompt.fewest_to_drop(size, limit) == fewest


@pytest.mark.parametrize(("memos", "limit"), [(40, 256), (4000, 256), (4000, 25_600)])
def test_cutting_reads_a_few_times_the_tokens_that_are_kept(memos, limit):
    prompt, read = Prompt("RULES", tuple(Memo(f"Day {n}", "Rain.") for n in range(memos)), ""), []
    prompt.fewest_to_drop(lambda n: read.append(len(prompt.text(n))) or read[-1], limit)
    assert sum(read) < 6.5 * limit


def test_a_template_that_writes_the_date_writes_one_date():
    template = "{{ strftime_now('%d %b %Y') }} {{ messages[0].content }}"
    assert chat(template=template).prompt(PROMPT).text.startswith("01 Jan 2026 RULES")
    assert chat(template=template, date="2027-03-01").prompt(PROMPT).text.startswith("01 Mar 2027")
    with pytest.raises(ConfigError, match=r"chat_options\.date must look like"):
        chat(template=template, date="soon")


@pytest.mark.parametrize(
    "each",
    [
        "{% for part in m.content %}{{ part.text }}{% endfor %}",
        "{% if m.role != 'system' %}{{ m.content }}{% endif %}",
        "{{ raise_exception('no system') if m.role == 'system' else m.content }}",
        "{% if loop.last %}{{ m.content }}{% endif %}",
        "{{ m.content }}{% if loop.first %}{{ m.content }}{% endif %}",
    ],
)
@pytest.mark.parametrize("now", ["NOW", "NOW<|end|>"])
def test_every_message_reaches_the_prompt_whatever_the_template_drops(each, now):
    codec = chat(template="{% for m in messages %}" + each + "{% endfor %}<|reply|>")
    earlier = Message("user", "ASKED"), Message("assistant", "SAID")
    encoded = codec.prompt(PROMPT._replace(present=now, dialogue=earlier, system="SYSTEM"))
    places = [encoded.text.index(text) for text in ("SYSTEM", "RULES", "ASKED", "SAID", now)]
    assert places == sorted(places) and "type" not in encoded.text
    assert [token >= 256 for token in encoded.ids].count(True) == 1


@pytest.mark.parametrize(
    ("template", "message"),
    [("{{ messages[0].text }}<|reply|>", "leaves out the text"), ("{% if %}", "fails")],
)
def test_a_template_that_can_show_no_message_is_refused(template, message):
    with pytest.raises(ConfigError, match=f"chat template {message}"):
        chat(template=template)


def test_a_reply_does_not_stop_at_a_token_that_also_ends_its_thought():
    each = "{% if m.reasoning_content %}{{ m.reasoning_content }}<|reply|>{% endif %}"
    codec = chat(template="{% for m in messages %}" + each + "{{ m.content }}<|reply|>{% endfor %}")
    assert len(codec.stop) == 1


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
    play = partial(teaching.play, write=partial(teaching.lesson, chat()), teacher=None)
    for group in scheduler.play_groups(tasks, 1, settings, Reflections(), play):
        (meta,) = group.members
        assert trained_tokens([turn for turn in meta.turns if turn.kind == "act"]) == 0
        lessons = [turn for turn in meta.turns if turn.kind == "reflect"]
        for turn, episode in zip(lessons, meta.episodes[:2], strict=True):
            assert trained_tokens([turn]) > 0
            assert episode.reflection in turn.reply.prompt.rpartition("You: ")[2] != ""
            assert ("won" in episode.reflection) == episode.success
