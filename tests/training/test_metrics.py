"""What is plotted of a step, and the warnings of a run that learns nothing."""

import math
from dataclasses import replace

import pytest
from arenas import SMALL
from helpers import Scripted, plain
from runs import scalars
from toys import Doors

from mage_pl import Episode, Group, MetaEpisode, Opponent, Reply, ReplySettings, Task
from mage_pl.algorithm.orchestrator import Experience, StepResult
from mage_pl.core.trajectory import Turn
from mage_pl.evaluation.evaluate import Played
from mage_pl.rollout import scheduler
from mage_pl.training import metrics
from mage_pl.training.vitals import PATIENCE, Vitals
from mage_plugins.memories import Reflections
from mage_plugins.players import RandomPlayer
from mage_plugins.populations.pool import Pool

TASK = Task(Doors(), 0)


def meta(*rewards, task=TASK, **figures):
    episodes = [Episode("", reward, reward > 0, metrics=figures) for reward in rewards]
    return MetaEpisode(task, episodes, [Turn(0, "act", "")])


def plotted(*groups, population=None):
    result = StepResult(Experience(list(groups), list(groups)), {}, {"rollout": 1})
    return metrics._of_step(0, result, 3, metrics._families(population))


def test_a_meta_episode_that_stopped_at_a_win_stays_in_every_curve():
    found = plotted(Group(TASK, [meta(1), meta(-1, 1), meta(1), meta(-1, -1, -1)]))
    assert [found[f"reward/episode_{n}"] for n in (1, 2, 3)] == [0, 0.5, 0.5]
    assert found["success/episode_3"] == found["pass_at_k/episode_3"] == 0.75
    assert plotted(Group(TASK, [meta(1), meta(1)]))["reward/episode_3"] == 1


def test_failures_raise_neither_a_curve_nor_the_figure_that_picks_the_best_checkpoint():
    assert plotted(Group(TASK, [meta(1, 1, 1)], ["it hung"]))["reward/episode_3"] == 0
    sound = Played([meta(1), meta(1), meta(1), meta(-1)], [1] * 4, [0, 1, 2, 3])
    crashing = Played([meta(1), meta(1)], [1] * 2, [0, 1], [(TASK, 1, 2), (TASK, 1, 3)])
    found = [metrics.of_panel("val", each)["val_reward/episode_1"] for each in (sound, crashing)]
    assert found == [0.5, 0]


def test_an_environments_metrics_are_plotted_where_they_are_known():
    found = plotted(Group(TASK, [meta(0, a=1, b=math.nan), meta(0, a=math.nan), meta(0, a=2)]))
    assert found["metrics/a/episode_1"] == 1.5 and "metrics/b/episode_1" not in found
    short, long = meta(0, **{"rewards/x": 4}), meta(0, 0, 0, **{"rewards/x": 0})
    assert plotted(Group(TASK, [short, long, meta(0)]))["rewards/x"] == 1


def test_steps_are_plotted_as_often_as_asked_and_validate_leaves_their_curves_alone(fit, mage):
    fit("run", *SMALL, "--trainer.log_every_n_steps=2", steps=3)
    before = scalars("run")
    assert list(before["reward/episode_1"]) == [1, 2] and list(before[metrics.MONITOR]) == [3]
    mage("validate", "--ckpt_path=run", "--data.validation.seed=7")
    after = scalars("run")
    assert before.items() <= after.items() and list(after["validate_reward/last_episode"]) == [3]


def test_opponents_that_a_population_makes_share_a_tag():
    class Growing(Pool):
        def members(self, split):
            return self.opponents + [Opponent("snapshot_90", RandomPlayer())] * (split == "train")

    names = "mcts_10", "mcts_100", "snapshot_10", "snapshot_90"  # one has just left
    opponents = [Opponent(name, RandomPlayer()) for name in names]
    groups = [Group(TASK, [meta(1, task=replace(TASK, opponent=o))]) for o in opponents]
    found = plotted(*groups, population=Growing(opponents=opponents[:2]))
    tags = {tag.partition("/")[0] for tag in found if tag.startswith("reward_vs_")}
    assert tags == {"reward_vs_mcts_10", "reward_vs_mcts_100", "reward_vs_snapshot"}


TAGGED = ReplySettings(format="tagged", max_tokens=9)


def experience(move, note="<remark>a</remark>", seeds=(0, 1, 2, 3)):
    def answer(ask):
        return note if ask.kind == "reflect" else move(ask) if callable(move) else move

    settings, tasks = plain(action=TAGGED, reflection=TAGGED), [Task(Doors(), s) for s in seeds]
    groups = scheduler.play_groups(tasks, 2, settings, Reflections(), Scripted(answer).play)
    return settings, Experience(groups, [])


def either(ask):
    return f"<action>{ask.legal[ask.seed % 2]}</action>"


@pytest.mark.parametrize(
    ("move", "note", "said"),
    [
        ("I go \x1b[2Jleft", "", ["every move was invalid", "format `tagged`", r"\x1b[2Jleft"]),
        (Reply("Let me think" * 999, cut=True), "", ["cut at 9 tokens", "action.max_tokens"]),
        ("<action>up</action>", "", ["allows none of them", "<action>up</action>"]),
        ("<action>left</action>", "<remark>a</remark>", ["no group had a signal", "reply alike"]),
        (either, "Hm.", ["every reflection was invalid", "reflection.format", "'Hm.'"]),
    ],
)
def test_a_dead_run_is_warned_of_with_its_cause_and_ever_more_rarely(caplog, move, note, said):
    settings, played = experience(move, note)
    vitals = Vitals(settings)
    for step in range(8 * PATIENCE):
        vitals.note(step, played)
    first, _ = caplog.messages
    assert f"step {PATIENCE}:" in first and all(words in first for words in said)
    assert len(first) < 700 and "\x1b" not in first


def test_a_run_with_some_live_steps_is_not_warned_of(caplog):
    (settings, live), (_, dead) = experience(either), experience("?")
    vitals = Vitals(settings)
    for step in range(5 * PATIENCE):
        vitals.note(step, dead if step % PATIENCE else live)
    assert not caplog.messages
