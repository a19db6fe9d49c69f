"""A reply is read as a person would read it."""

import pickle

import pytest
from helpers import plain, play_one
from hypothesis import given
from hypothesis import strategies as st
from toys import Corridor

from mage_pl import Environment, Observation, Outcome, Reply, ReplySettings, RolloutSettings
from mage_pl.config.schema import plugin
from mage_pl.files.printing import printable
from mage_pl.rollout import replies
from mage_plugins.envs.maths import finding
from mage_plugins.envs.shared import grids

LEGAL = ("check", "bet", "(1, 2)", "click[buy now]", "-1", "1", "Bb5", "bb5")
FORMS = ("tagged", "boxed", "plain", "bare")
PIECES = st.sampled_from(
    [
        *("<action>", "</action>", "<think>", "</think>", "<remark>", "</remark>", "\\boxed{"),
        *("bet", "up", "hit", "reveal ", "search[", "####", "the answer is", "1", "-", "\u0663"),
        *"{}[]()*_`,.$ \n\0",
    ]
)
NOISE = st.lists(PIECES | st.text(max_size=3), max_size=12).map("".join)
PROSE = st.text(st.characters(exclude_characters="<\\{}"), max_size=20)
MARKDOWN = st.sampled_from(
    ["{}", "**{}**", "*{}*.", "__{}__", "`{}`", "**`{}`**", "```\n{}\n```", "```text\n{}\n```"]
)
SPACE = st.text(" \t\n\xa0", max_size=2)


@pytest.mark.parametrize(
    ("answer", "action"),
    [
        *((text, "bet") for text in ("- Bet", "> bet", "## BET", "[bet]", "\u201cbet\u201d")),
        ("**Action:** bet", "bet"),
        ("(1,2)", "(1, 2)"),
        ("Click [ Buy  Now ]", "click[buy now]"),
        ("**-1**", "-1"),
        ("**bb5**", "bb5"),
        *((text, None) for text in ("BB5", "12", "be", "do not bet", "check or bet", "**")),
    ],
)
@pytest.mark.parametrize("form", FORMS)
def test_an_action_however_it_is_dressed(form, answer, action):
    assert replies.read_action(replies.written(answer, form, "action"), form, LEGAL) == action


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("< Action >bet< / action >", "bet"),
        ("<action>check</action></think><action>bet</action>", "bet"),
        ("<action>check</action></think>", None),
        ("<Thinking><action>check</action></Thinking> Hmm.", None),
        ("<action>bet</action><think>or <action>check</action></think>", "bet"),
        ("<action>bet</action><think>or <action>check</action>", "bet"),
        ("<action>bet</action> <action>che", "bet"),
    ],
)
def test_tags_and_thinking(reply, action):
    assert replies.read_action(reply, "tagged", LEGAL) == action


@given(
    st.sampled_from(LEGAL[:6]), st.sampled_from(FORMS[:2]), MARKDOWN, SPACE, PROSE, st.booleans()
)
def test_the_last_answer_outside_thinking_counts(action, form, markdown, space, prose, capitals):
    typed = space + markdown.format(action.upper() if capitals else action) + space
    other, last = (replies.written(text, form, "action") for text in ("Bb5", typed))
    reply = f"<think>{other}</think>{prose}{other}{prose}{last}{prose}"
    assert replies.read_action(reply, form, LEGAL) == action


@pytest.mark.parametrize("form", FORMS[:2])
def test_a_reply_that_is_cut_anywhere_gives_no_action(form):
    quoted, meant = (replies.written(text, form, "action") for text in ("check", "bet"))
    reply = f"<think>{quoted}?</think> So {meant}"
    read = [replies.read_action(reply[:n], form, LEGAL) for n in range(len(reply) + 1)]
    assert read == [None] * len(reply) + ["bet"]


@given(MARKDOWN, st.sampled_from(["search[a_b mug]", "1 2 3", "2 * 3", "up, left"]))
def test_an_unlisted_action_loses_its_markdown(markdown, action):
    if not ("*" in action and markdown.startswith("*{")):  # which people could not read either
        assert replies.read_action(markdown.format(action), "plain", LEGAL, unlisted=True) == action


def received(reply, form="tagged", actions=()):
    """What an environment that takes any reply is sent."""
    got = []

    class Listener(Corridor):
        takes_any_reply = True

        def play(self, task, start, luck):
            got.append((yield Observation("?", actions)))
            return Outcome("Over.", 0.0, False)

    play_one(Listener(), lambda ask: reply, plain(episodes=1, action=ReplySettings(format=form)))
    return got[0]


@pytest.mark.parametrize("answer", ["__init__", "*args*", "`x`", "```\na\n```", "\\text{5} cm"])
@pytest.mark.parametrize("form", FORMS)
def test_where_no_action_is_listed_the_answer_arrives_as_written(form, answer):
    said = replies.written(answer, form, "action")
    action = received(f"<think>Hm.</think>{said}", form)
    assert (action, action.said, action.form) == (answer, said, form)
    assert action.reply == f"<think>Hm.</think>{said}"


def test_the_whole_reply_comes_with_an_answer_that_is_listed_or_missing():
    assert received("<action>__init__</action>", actions=("up",)) == "__init__"
    assert received("\\boxed{\\text{up, up}}", "boxed", ("up",)) == "up, up"
    assert received("So <action>UP</action>", actions=("up",)).reply == "So <action>UP</action>"
    action = pickle.loads(pickle.dumps(received(Reply("Answer: 4", ids=(7,)))))
    assert (action, action.said, action.ids) == ("", "Answer: 4", (7,))


@pytest.mark.parametrize(
    ("opens", "closes"),
    [
        ("<think>", "</think>"),
        ("<seed:think>", "</seed:think>"),
        ("[THINK]", "[/THINK]"),
        ("<|channel>thought", "<channel|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        (" to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>"),
        ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
        ("<|content_thinking|>", "<|end_message|><|message_model|><|content_text|>"),
    ],
)
def test_a_thought_holds_no_answer_whoever_opened_it(opens, closes):
    thought = "\n<action>check</action>"
    for prompt, start in (("?", opens), (f"?{opens}\n", "")):
        assert received(Reply(start + thought, prompt, (1,))).said == ""
        assert received(Reply(f"{start}{thought}{closes}bet", prompt, (1,)), "bare") == "bet"
    assert received(Reply(thought, f"?{opens}\n{closes}\n", (1,))) == "check"
    assert received(Reply(thought, f"Begin with {opens}")) == "check"  # no template wrote that


@pytest.mark.parametrize("text", ["**a** and **b**", "* 1 *", "_ 2 _", "`a` or `b`"])
def test_marks_that_enclose_nothing_stay(text):
    assert replies.read_action(text, "plain", ()) == text


@given(NOISE)
def test_any_reply_is_read_or_invalid(reply):
    for form in FORMS:
        assert replies.read_action(reply, form, LEGAL) in (*LEGAL, None)
        assert replies.read_action(reply, form, ()) != ""
    assert (replies.read_reflection(reply, "tagged") or "") in reply
    assert all(answer in reply for reading in finding.readings(reply) for answer in reading)
    assert set(grids.read_moves(reply, 3)) <= set(grids.MOVES)


@pytest.mark.parametrize(
    "name", ["blackjack", "hangman", "mastermind", "maze", "minesweeper", "rps", "wordle"]
)
def test_an_environment_takes_any_reply(name):
    env = plugin(Environment, name)
    settings = RolloutSettings(episodes=1, action=ReplySettings(format="plain"))

    @given(NOISE)
    def check(reply):
        meta = play_one(env, lambda ask: reply, settings)
        assert len(meta.episodes) == 1 and 1 <= len(meta.turns) <= env.max_turns

    check()


@pytest.mark.parametrize("filler", ["<action>", "<think>", "< ", " ", "\\boxed{", "*", "`", "a "])
def test_a_reply_is_read_up_to_the_limit_and_no_further(filler, monkeypatch):
    monkeypatch.setattr(replies, "MAX_REPLY_CHARACTERS", limit := 200_000)
    end = "</think><action>bet</action>"
    reply = (filler * limit)[: limit - len(end)] + end
    assert replies.read_action(reply, "tagged", LEGAL) == "bet"
    assert replies.read_action(reply + " ", "tagged", LEGAL) is None
    for form in "plain", "boxed":
        assert replies.read_action(reply.removesuffix(end), form, LEGAL) is None


def test_shown_text_cannot_paint_the_terminal_or_reverse_a_line():
    text = "\x1b]0;a\x07\r\x9b2J\u202e[b]{x}\n"
    assert printable(text) == "\\x1b]0;a\\x07\\r\\x9b2J\\u202e[b]{x}\n"
