import time

import pytest
from helpers import CHOICE, PLAIN, Scripted, first_move, game, plain, play_one
from hypothesis import given
from hypothesis import strategies as st
from toys import Corridor, Doors, Flaky

from mage_pl import Memory, Reply, ReplySettings, RolloutSettings, RunError, Task, plugin
from mage_pl.rollout import replies
from mage_pl.rollout.scheduler import play_groups
from mage_plugins.memories import NoMemory, Reflections


def numbered_notes(ask):
    return f"thought {len(ask.prompt.memory)}" if ask.kind == "reflect" else "go"


def test_reflections_come_between_episodes_and_carry_the_next_ones_number():
    meta = play_one(Corridor(length=1), numbered_notes)
    order = [(turn.episode, turn.kind) for turn in meta.turns]
    assert order == [(0, "act"), (1, "reflect"), (1, "act"), (2, "reflect"), (2, "act")]
    assert {turn.anchor for turn in meta.turns if turn.kind == "reflect"} == {"reflect"}
    assert "at 0\nYou: go\nout" in meta.turns[1].reply.prompt


@pytest.mark.parametrize(
    ("name", "memory"),
    [
        ("reflections", "Note 1: thought 0\n"),
        ("transcripts", "Episode 1: at 0\nYou: go\nout\n"),
        ("both", "Episode 1: at 0\nYou: go\nout\nNote 1: thought 0\n"),
        ("none", ""),
    ],
)
def test_each_memory_in_the_second_episodes_prompt(name, memory):
    meta = play_one(Corridor(length=1), numbered_notes, plain(episodes=2), plugin(Memory, name))
    present = "This episode:\nat 0\nAnswer with your move alone."
    assert meta.turns[-1].reply.prompt == f"Walk.\n\n{memory}{present}"
    assert len(meta.turns) == (3 if "Note" in memory else 2)


def test_with_no_memory_every_episode_is_prompted_as_the_first():
    meta = play_one(Corridor(length=1), numbered_notes, memory=plugin(Memory, "both"), forgets=True)
    assert [turn.reply.prompt for turn in meta.turns] == [meta.turns[0].reply.prompt] * 3


@pytest.mark.parametrize(("start", "distinct"), [("same", 1), ("fresh", 2)])
def test_a_later_episode_repeats_the_start_or_draws_a_fresh_one(start, distinct):
    meta = play_one(Doors(), settings=plain(start=start, episodes=12))
    assert len({episode.transcript for episode in meta.episodes}) == distinct


@pytest.mark.parametrize(("stop", "kinds"), [(True, 1), (False, 5)])
def test_a_win_stops_the_meta_episode_only_when_asked(stop, kinds):
    meta = play_one(Corridor(length=1), numbered_notes, plain(stop_on_success=stop))
    assert len(meta.turns) == kinds


def test_rewards_go_to_the_action_that_earned_them_and_turns_are_limited():
    meta = play_one(Corridor(length=9, max_turns=3), numbered_notes, plain(episodes=1))
    assert [turn.reward for turn in meta.turns] == [1, 1, 1]
    assert (meta.episodes[0].reward, meta.episodes[0].success) == (3, False)


def test_an_invalid_action_uses_a_turn_keeps_the_state_and_is_penalized():
    texts = iter(
        [
            "no tag",
            "<action>up</action>",
            "Hm. <action>LEFT</action>",
            "no remark",
            "<action>left</action>",
        ]
    )
    meta = play_one(
        Doors(), lambda ask: next(texts), RolloutSettings(episodes=2, invalid_penalty=2)
    )
    assert [turn.penalty for turn in meta.turns] == [2, 2, 0, 2, 0]
    assert {turn.anchor for turn in meta.turns[:3]} == {"?"}
    assert meta.episodes[0].transcript.startswith(
        "?" + "\nYou gave no valid move." * 2 + "\nYou: left\n"
    )


@pytest.mark.parametrize(("tokens", "penalty"), [(1, 0), (50, 0), (75, 1), (100, 2)])
def test_the_length_penalty_rises_from_half_the_limit(tokens, penalty):
    form = ReplySettings(format="plain", max_tokens=100)
    settings = RolloutSettings(episodes=1, action=form, length_penalty=2)
    meta = play_one(Doors(), lambda ask: Reply("left", ids=(0,) * tokens), settings)
    assert meta.turns[0].penalty == penalty


def test_a_group_shares_its_task_and_no_sampling_seed():
    env, pool = game("kuhn")
    agent = Scripted(lambda ask: ask.legal[0])
    tasks = [Task(env, seed, opponent=pool[0], seat=seed % 2) for seed in range(12)]
    groups = play_groups(tasks, 8, plain(reflection=CHOICE), Reflections(), agent.play)
    for group in groups:
        assert len(group.members) == 8
        assert len({tuple(e.transcript for e in member.episodes) for member in group.members}) == 1
    assert len({group.members[0].episodes[0].transcript for group in groups}) > 2
    assert len({ask.seed for ask in agent.asked}) == len(agent.asked)


@pytest.mark.parametrize(
    ("timeout", "cause"), [(None, "OSError: the engine died"), (1.0, "TimeoutError")]
)
def test_a_crashed_or_hung_environment_is_counted_left_out_and_closed(timeout, cause):
    env = Flaky(timeout=timeout)
    (group,) = play_groups(
        [Task(env, 0)], 20, plain(episodes=1), NoMemory(), Scripted(first_move).play
    )
    assert 0 < len(group.failures) == 20 - len(group.members)
    assert all(failure.startswith(cause) for failure in group.failures)
    assert {member.episodes[0].reward for member in group.members} == {1}
    env.release.set()
    for _ in range(1000):  # a hung step can be closed only once it returns
        if len(env.closed) == 20:
            break
        time.sleep(0.01)
    assert len(env.opened) == len(env.closed) == 20


def test_a_run_stops_with_the_cause_when_every_environment_fails():
    with pytest.raises(RunError, match=r"the engine died \(.*toys.py:\d+\)"):
        play_groups([Task(Flaky(share=1), 0)], 4, plain(), NoMemory(), Scripted(first_move).play)


def test_environments_are_closed_when_the_agent_fails():
    class Broken(Scripted):
        def poll(self):
            raise MemoryError

    env = Flaky(share=0)
    with pytest.raises(
        MemoryError
    ) as kept:  # its traceback keeps the episodes from being collected
        play_groups([Task(env, 0)], 4, plain(), NoMemory(), Broken(first_move).play)
    assert len(env.opened) == len(env.closed) == 4, kept


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("<action>bet</action>", "bet"),
        ("<ACTION>\n **Bet**. </Action>", "bet"),
        ("<action>check</action> no: <action>bet</action>", "bet"),
        ("Use an <action> tag: <action>bet</action>", "bet"),
        ("<think><action>check</action></think><action>bet</action>", "bet"),
        ("<think>maybe <action>check</action>", None),
        ("<action>bet", None),
        ("<action>raise</action>", None),
        ("<action></action>", None),
        ("bet", None),
    ],
)
def test_reading_an_action(reply, action):
    assert replies.read_action(reply, "tagged", ("check", "bet")) == action


def test_a_reflection_is_its_remark_up_to_2000_characters():
    assert replies.read_reflection("So. <remark> {a} ${b} </remark>", "tagged") == "{a} ${b}"
    assert replies.read_reflection(f"<remark>{'x' * 3000}</remark>", "tagged") == "x" * 2000


@given(
    st.lists(st.sampled_from(["<action>", "</action>", "<think>", "</think>", "bet"]) | st.text())
)
def test_any_reply_is_a_legal_action_or_none(parts):
    assert replies.read_action("".join(parts), "tagged", ("check", "bet")) in ("check", "bet", None)


@pytest.mark.parametrize(
    ("form", "reply", "penalty"),
    [
        (CHOICE, "{prize}", 0),
        (CHOICE, "{other}", 3),
        (PLAIN, "Mind: IT WAS {prize}, so go there", 0),
        (PLAIN, "It was {other}", 3),
    ],
)
def test_a_reflection_that_misreports_the_end_is_penalized(form, reply, penalty):
    def answer(ask):
        if ask.kind == "act":
            return "left"
        prize = ask.recap.removeprefix("It was ")
        (other,) = set(Doors.notes) - {prize}
        return reply.format(prize=prize, other=other)

    meta = play_one(Doors(), answer, plain(reflection=form, misreport_penalty=3))
    assert [turn.penalty for turn in meta.turns] == [0, penalty, 0, penalty, 0]
