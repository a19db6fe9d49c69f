"""QuestA, adaptive hints, and stages of difficulty."""

import json
from functools import partial
from pathlib import Path

import pytest
from arenas import SMALL, ScriptedArena, group, whole_and_halves
from helpers import game, read_rollouts
from runs import scalars, state

from mage_pl import Chance, ConfigError, Curriculum, Environment, Task, plugin
from mage_pl.rollout import tasks
from mage_plugins.curricula.hints import AdaptiveHints, QuestA
from mage_plugins.populations.league import League
from mage_plugins.populations.pool import Pool

# Task n needs n % 4 right answers. A hint gives a share of them, and the agent is told its size.
LOCK = """
from dataclasses import dataclass
from mage_pl import Environment, Observation, Outcome

@dataclass
class Lock(Environment):
    gives_hints = True
    label: str = "Open it."
    extra: int = 0

    def size(self, split):
        return 8

    def rules(self, task):
        return f"{self.label} Hint {task.hint}"

    def play(self, task, start, luck):
        needed = int((task.index % 4 + self.extra) * (1 - task.hint) + 0.5)
        keys = []
        for _ in range(max(needed, 1)):
            keys.append((yield Observation("?", ("a", "b"))))
        won = keys[:needed] == ["a"] * needed
        return Outcome("done", float(won), won)
"""


@pytest.fixture
def lock(install):
    (install("[mage_pl.environments]\nlock = locks:Lock\n") / "locks.py").write_text(LOCK)
    single = "--model.rollout.episodes=1", "--model.memory=none"
    return "--data.env=lock", "--data.population=null", *single


def curriculum(name, **fields):
    return f"--data.curriculum={json.dumps({'name': name, **fields})}"


def drawing(env, opponents=(), seed=0):
    def draw(chance, other=None, others=None):
        return tasks.draw(other or env, opponents if others is None else others, "train", chance)

    return partial(draw, Chance(seed))


def test_questa_keeps_what_the_model_fails_and_halves_its_hints(lock):
    env, questa = plugin(Environment, "lock"), QuestA()
    questa.measure(ScriptedArena(env, lambda ask: "b", step=5))
    draw = drawing(env)
    assert {questa.choose(draw, 0).index for _ in range(60)} == {1, 2, 3, 5, 6, 7}
    assert [questa.choose(draw, step).hint for step in (0, 99, 100, 999)] == [0.5, 0.5, 0.25, 0.25]
    questa.measure(ScriptedArena(env, lambda ask: pytest.fail("it was measured again"), step=6))
    kept = [questa.keeps(group(Task(env, 0), *[1] * n, *[0] * (16 - n))) for n in (0, 1, 15, 16)]
    assert kept == [False, True, True, False]
    with pytest.raises(ConfigError, match="keeps none of the 8 tasks"):
        QuestA().measure(ScriptedArena(env, lambda ask: "a"))


@pytest.mark.parametrize("name", ["questa", "adaptive_hints"])
def test_hints_need_an_environment_that_gives_them(name):
    with pytest.raises(ConfigError, match="Kuhn gives none"):
        plugin(Curriculum, name).check(plugin(Environment, "kuhn"), None)


def test_questa_resumes_measures_once_replaces_groups_and_never_hints_in_a_test(
    fit, mage, lock, caplog
):
    questa = curriculum("questa", hints=[[0, 0.5], [4, 0.25]], max_success=0.9, max_redraws=8)
    slow = "--model.optimizer.lr=1e-5"  # else it soon solves all, and no group has signal
    assert whole_and_halves(fit, *lock, questa, slow)["curriculum"]["hard"] == [1, 2, 3, 5, 6, 7]
    lines, plotted = read_rollouts("whole"), scalars("whole")
    assert {(line["step"] >= 4, line["hint"]) for line in lines} == {(False, 0.5), (True, 0.25)}
    assert list(plotted["curriculum/hint"].values()) == [0.5] * 4 + [0.25] * 2
    pairs = zip(lines[::2], lines[1::2], strict=True)
    assert all(one["successes"] != other["successes"] for one, other in pairs)
    assert set(plotted["groups/trained"].values()) == {4}
    assert max(plotted["groups/played"].values()) > 4

    fit("seed", *SMALL, *lock, questa, "--seed_everything=5", steps=1)
    assert caplog.text.count("Measuring the base model") == 1
    changes = "--model.policy.scratch.seed=1", "--data.env.label=Other", "--model.memory=chat"
    for number, change in enumerate(changes):
        fit(f"changed_{number}", *SMALL, *lock, questa, change, steps=1)
    assert caplog.text.count("Measuring the base model") == 4

    mage("test", "--ckpt_path=whole")
    tested = json.loads(Path("whole/test.json").read_text())["panels"]["in_domain"]["transcripts"]
    moves = sorted(t["episodes"][0]["transcript"].count("You:") for t in tested)
    assert moves == [1, 1, 1, 1, 2, 2, 3, 3]  # with a hint, some would need fewer


def test_a_step_with_no_signal_gives_up_at_the_bound_warns_and_goes_on(fit, lock, caplog):
    impossible = "--data.env.extra=40"  # more than its turns
    fit("run", *SMALL, *lock, impossible, curriculum("questa", samples=0, max_redraws=2))
    assert "Step 2 goes on with 0 of 4 groups: the curriculum dropped the other 12" in caplog.text
    assert scalars("run")["groups/played"] == {0: 12, 1: 12}
    assert state("run")["step"] == 2


def test_adaptive_hints_settle_where_each_task_meets_the_target_and_end_at_zero():
    env, hints = plugin(Environment, "maze", train_levels=2), AdaptiveHints(fade=(60, 80))
    draw, needs, shown = drawing(env), {0: 0.2, 1: 0.7}, {}
    for step in range(81):
        chosen = [hints.choose(draw, step) for _ in range(8)]
        wins = [min(max(round(50 + 100 * (t.hint - needs[t.index])), 0), 100) for t in chosen]
        pairs = zip(chosen, wins, strict=True)
        hints.update([group(task, *[1] * n, *[0] * (100 - n)) for task, n in pairs])
        shown[step] = {task.index: task.hint for task in chosen}
    assert shown[0] == {0: 0.5, 1: 0.5}
    assert shown[59] == pytest.approx(needs, abs=0.01)
    assert max(shown[70].values()) == pytest.approx(0.45)
    assert set(shown[80].values()) == {0} == {hints.metrics()["hint"]}


def test_adaptive_hints_resume(fit, lock):
    kept = whole_and_halves(fit, *lock, curriculum("adaptive_hints", fade=[3, 5]))
    assert len(set(kept["curriculum"]["shares"].values())) > 1
    plotted = scalars("whole")["curriculum/hint"]
    assert (plotted[0], plotted[5]) == (0.5, 0)


def staged(env, population, stages, **fields):
    built = plugin(Curriculum, "difficulty", stages=stages, **fields)
    built.check(env, population)
    return built


def test_a_stage_ends_by_success_over_a_whole_window_or_by_step():
    env = plugin(Environment, "bandit")
    stages = [{"env": {"arms": 3}, "until_success": 0.7}, {"env": {"arms": 4}, "until_step": 6}]
    difficulty, arms = staged(env, None, stages, window=2), []
    for step, reward in enumerate([1, 0, 1, 1, 1, 1, 1]):
        task = difficulty.choose(drawing(env), step)
        arms.append(task.env.arms)
        difficulty.update([group(task, reward)])
        difficulty.measure(ScriptedArena(env, step=step + 1))
    assert arms == [3, 3, 3, 3, 4, 4, env.arms] and env.arms not in (3, 4)


def test_a_stage_changes_how_a_living_population_learns_and_hands_its_state_on():
    env, opponents = game("kuhn")
    league = League(opponents=opponents, every=100, games=1)
    difficulty = staged(env, league, [{"population": {"every": 1}, "until_step": 2}])
    for step in range(4):
        groups = [group(difficulty.choose(drawing(env, opponents), step), 1)]
        for stateful in (league, difficulty):
            stateful.update(groups)
        for stateful in (league, difficulty):
            stateful.measure(ScriptedArena(env, step=step + 1))
        if step == 0:
            assert league.metrics()["rating/agent"] == 16  # one win, counted once
    assert [member.name for member in league.members("train")[3:]] == ["snapshot_1", "snapshot_2"]


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"env": {"seat": [0]}}, r"stages\[0\].env.seat: .*did you mean 'seats'"),
        ({"env": {"max_turns": "many"}}, r"stages\[0\].env.max_turns must be a whole number"),
        ({"population": {"opponents": [{"name": "m", "player": "mcts"}]}}, r"\[0\]: the opponent"),
    ],
)
def test_a_wrong_stage_is_refused_by_its_key(stage, message):
    env, opponents = game("kuhn")
    with pytest.raises(ConfigError, match=message):
        staged(env, Pool(opponents=opponents), [stage])


def test_a_later_stages_missing_file_is_found_at_the_first_step():
    env = plugin(Environment, "wordle")
    difficulty = staged(env, None, [{"until_step": 50}, {"env": {"path": "nowhere.txt"}}])
    with pytest.raises(ConfigError, match=r"nowhere\.txt"):
        difficulty.choose(drawing(env), 0)


def test_stages_resume_are_plotted_and_leave_validation_alone(fit):
    easy = {"opponents": [{"name": "easy", "player": "random"}]}
    stages = [{"env": {"seats": [1]}, "until_step": 2}, {"population": easy, "until_step": 4}]
    usual = "--data.population={name: prioritized, opponents: [{name: usual, player: cfr}]}"
    whole_and_halves(fit, usual, curriculum("difficulty", stages=stages))
    lines, plotted = read_rollouts("whole"), scalars("whole")
    assert {line["seat"] for line in lines if line["step"] < 2} == {1}
    assert {(line["step"] in (2, 3), line["opponent"]) for line in lines} == {
        (True, "easy"),
        (False, "usual"),
    }
    assert list(plotted["curriculum/stage"].values()) == [0, 0, 1, 1, 2, 2]
    assert "val_reward_vs_usual/episode_1" in plotted
    assert "val_reward_vs_easy/episode_1" not in plotted
