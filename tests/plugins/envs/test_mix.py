"""ORBIT's ways: a mix of environments, one chat, a cap on turns. And groups of mixed opponents."""

import json
from collections import Counter
from itertools import groupby, pairwise
from pathlib import Path

import pytest
import toys
from arenas import SMALL
from helpers import Scripted, first_move, plain, play_one, read_rollouts
from runs import scalars
from toys import Corridor, Doors

from mage_pl import Chance, ConfigError, Environment, PanelSettings, RunError, Task, plugin
from mage_pl.evaluation import panels
from mage_pl.rollout import scheduler, tasks
from mage_pl.rollout.meta_episode import Match
from mage_plugins.memories import GrowingChat

ANYONE = {"name": "anyone", "player": "random"}


def test_parts_are_drawn_by_weight_with_their_own_opponents_and_never_when_held_out():
    parts = [
        {"name": "cards", "env": "kuhn", "weight": 3, "opponents": [ANYONE]},
        {"name": "throws", "env": "rps"},
        {"name": "code", "env": "mastermind", "held_out": True},
    ]
    env, chance = plugin(Environment, "mix", parts=parts), Chance(0)
    drawn = [tasks.draw(env, [], "train", chance) for _ in range(1000)]
    counts = Counter((task.part, task.opponent_name) for task in drawn)
    assert counts == pytest.approx({("cards", "anyone"): 750, ("throws", "none"): 250}, abs=40)
    assert [plan.name for plan in panels.plans(env, [], PanelSettings(), {})][1:] == ["code"]


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"name": "a", "env": "maze"}, "2 parts have the name 'a'"),
        ({"name": "b", "env": "kuhn"}, "the part 'b': kuhn_poker needs opponents: set its `opp"),
        ({"name": "b", "env": "kuhn", "opponents": [ANYONE, ANYONE]}, "2 opponents have the name"),
        ({"name": "b", "env": "kuhn", "opponents": [ANYONE | {"weight": 0}]}, "a weight above 0"),
        ({"name": "in_domain", "env": "maze", "held_out": True}, "cannot be named in_domain"),
    ],
)
def test_a_wrong_part_is_refused(part, message):
    with pytest.raises(ConfigError, match=message):
        env = plugin(Environment, "mix", parts=[{"name": "a", "env": "rps"}, part])
        env.check([])
        panels.plans(env, [], PanelSettings(), {})


def test_the_shipped_mix_trains_on_orbits_suite_and_tests_on_the_rest(mage):
    short = "--model.rollout.total_turns=3", "--model.rollout.episodes=2", "--data.groups=16"
    place = "--trainer.default_root_dir=run", "--trainer.max_steps=1"
    mage("fit", "--config=small/mix", *SMALL, *short, *place)
    suite, lines = {"rps", "minesweeper", "hangman", "wordle", "blackjack"}, read_rollouts("run")
    assert {line["environment"] for line in lines} == suite
    assert {len(line["turns"]) for line in lines} == {3}
    assert {f"success_in_{name}/episode_1" for name in suite} <= set(scalars("run"))
    mage("test", "--ckpt_path=run", "--data.test.tasks=3")
    found = json.loads(Path("run/test.json").read_text())["panels"]
    assert list(found) == ["in_domain", "maze", "mastermind"]
    assert set() < set(found["in_domain"]["by_environment"]) <= suite
    assert [len(panel["episodes"]) for panel in found.values()] == [2, 2, 2]
    assert "At (" in found["maze"]["transcripts"][0]["episodes"][0]["transcript"]


def asked(env, answer, forgets=False, **settings):
    agent = Scripted(answer)
    scheduler.play([Match(Task(env, 0), 0, plain(**settings), GrowingChat(), forgets)], agent)
    return [tuple(m.content for m in ask.prompt.messages()) for ask in agent.asked]


def test_a_chat_only_grows_and_holds_every_whole_reply():
    replies = iter(["hmm", "left", "right", "left"])
    chats = asked(Doors(), lambda ask: next(replies), list_actions=False)
    assert all(later[: len(chat)] == chat for chat, later in pairwise(chats))
    assert chats[-1][1::2] == ("hmm", "left", "right")
    questions = [m.removesuffix("\nAnswer with your move alone.") for m in chats[-1][::2]]
    prize = questions[2].split()[2]
    assert questions == [
        "Pick.\n\nEpisode 1: ?",
        "You gave no valid move.",
        f"It was {prize}\nEpisode 2: ?",
        f"It was {prize}\nEpisode 3: ?",
    ]


def test_with_no_memory_a_chat_keeps_this_episode_and_nothing_of_the_others():
    *_, last = asked(Corridor(), lambda ask: "go", forgets=True)
    assert len(last) == 3 and last[0].startswith("Walk.\n\nEpisode 1: at")


@pytest.mark.parametrize(
    ("total", "lengths", "wins"), [(5, [2, 2, 1], 2), (6, [2] * 3, 3), ("auto", [2] * 7 + [1], 7)]
)
def test_total_turns_restart_until_the_cap_and_cut_the_last_episode(total, lengths, wins):
    meta = play_one(Corridor(), lambda ask: "go", plain(total_turns=total), GrowingChat())
    assert [len(episode.steps) for episode in meta.episodes] == lengths
    assert sum(episode.success for episode in meta.episodes) == wins


def test_with_mixed_opponents_each_member_draws_its_own(fit):
    fit("run", *SMALL, "--data.group_size=6", "--data.mix_opponents=true", steps=1)
    groups = [list(g) for _, g in groupby(read_rollouts("run"), lambda line: line["group"])]
    assert len(groups) == 4
    for members in groups:
        assert len({line["opponent"] for line in members}) > 1
        assert len({(line["seat"], line["turns"][0]["anchor"].split()[0]) for line in members}) == 1


def test_many_failures_in_a_row_stop_with_the_cause_and_fewer_do_not():
    good, most = play_one(Doors(), first_move), scheduler.MAX_FAILURES_IN_A_ROW
    scheduler.report_failures([*["lost"] * (most - 1), good] * 2)
    with pytest.raises(RunError, match=f"{most} meta-episodes in a row failed; one with lost"):
        scheduler.report_failures([good, *["lost"] * most, good])


def test_a_part_that_always_crashes_stops_the_run_with_the_cause(fit, install):
    install(toys.ENTRY_POINTS)
    parts = "[{name: a, env: doors}, {name: b, env: {name: flaky, share: 1}}]"
    env = "--data.env=mix", f"--data.env.parts={parts}", "--data.population=null"
    err = fit("run", *env, "--data.group_size=32", "--model.memory=none", status=1).err
    assert "in a row failed; one with OSError: the engine died" in err and "toys.py" in err
