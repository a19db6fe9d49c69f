"""Who moves in a warm start."""

from functools import partial
from statistics import fmean

import pytest
from helpers import plain
from toys import Doors

from mage_pl import Reply, Task
from mage_pl.rollout import scheduler, teaching
from mage_plugins.envs.bandit.environment import Bandit
from mage_plugins.envs.lake import FrozenLake
from mage_plugins.envs.story_sums import StorySums
from mage_plugins.memories import Transcripts
from mage_plugins.teachers import Elsewhere, HintReader, Histories

LEARNER = {"states": "one", "gamma": 0, "epsilon": 0}


def lessons(teacher, env, count=300, **settings):
    play = partial(teaching.play, write=lambda ask, text: Reply(text, "taught"), teacher=teacher)
    posed = [teacher.pose(Task(env, seed)) for seed in range(count)]
    groups = scheduler.play_groups(posed, 1, plain(**settings), Transcripts(), play)
    return [group.members[0] for group in groups]


def curve(metas):
    return [fmean(meta.episodes[n].reward for meta in metas) for n in range(3)]


def test_histories_improve_and_an_experts_do_not():
    env = Bandit(arms=3, pulls=3)
    first, _, last = curve(metas := lessons(Histories(**LEARNER), env, 1000))
    assert first == pytest.approx(1.708, abs=0.1) and last > first + 0.2
    assert all(turn.reply.prompt == "taught" for meta in metas for turn in meta.turns)
    first, _, last = curve(lessons(Histories(**LEARNER, skip=20), env))
    assert first > 2 and last == pytest.approx(first, abs=0.15)


def test_unseen_episodes_start_as_the_shown_ones_do():
    assert curve(lessons(Histories(epsilon=0, every=3), Doors()))[1:] == [1, 1]
    assert curve(lessons(Histories(epsilon=0, every=3), Doors(), start="fresh"))[2] < 0.6


def test_values_are_carried_back_over_an_episodes_moves():
    env = FrozenLake(sides=(3, 3), distance=(3, 4), holes=0, max_turns=4)
    first, _, last = curve(lessons(Histories(every=60, epsilon=0), env, 20))
    assert first < 0.3 and last > 0.8


def test_a_hint_reader_follows_hints_and_knows_nothing_else():
    assert curve(lessons(HintReader(share=1), FrozenLake(), 50)) == [1, 1, 1]
    assert max(curve(lessons(HintReader(share=0), FrozenLake()))) < 0.15


def test_an_expert_elsewhere_tells_nothing_of_the_fact_that_was_changed():
    env = FrozenLake(controls=["left", "up", "right", "down"])
    metas = lessons(Elsewhere(env={"controls": None}), env)
    shown = "".join(episode.transcript for meta in metas for episode in meta.episodes)
    counts = [shown.count(f"Button {button} moves up") for button in "1234"]
    assert min(counts) > 0.6 * max(counts)


def test_an_expert_elsewhere_can_be_shown_hints():
    metas = lessons(Elsewhere(env={"events": [4, 4]}, hints=[0, 0.5]), StorySums(), 40)
    shapes = {(m.task.hint, m.turns[0].reply.text.count("=")) for m in metas}
    assert shapes == {(0, 4), (0.5, 2)}


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ("{steps: 1, teacher: hint_reader}", "teacher: it needs hints, and Kuhn gives none"),
        ("{steps: 1, teacher: {name: elsewhere, hints: [1]}}", "shares of at least 0 and below 1"),
        ("{steps: 1, lr: [[0, 0]]}", "lr must be above 0"),
        ("{steps: 1, teacher: elsewhere}", "Kuhn has no `expert`"),
        ("{steps: 1, teacher: histories, demonstrations: expert}", "one of the two"),
    ],
)
def test_a_teacher_that_cannot_teach_is_refused(fit, start, message):
    assert message in fit("run", f"--model.warm_start={start}", status=2).err
