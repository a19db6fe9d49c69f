"""No figure of a test flatters the agent."""

import json
import math
from collections import Counter
from dataclasses import dataclass

import pytest
from helpers import Scripted, first_move, plain
from toys import Doors

from mage_pl import Environment, Observation, Outcome, PanelSettings
from mage_pl.cli.print_panel import print_panel
from mage_pl.evaluation import evaluate, intervals, summary
from mage_pl.files import records
from mage_pl.rollout import scheduler, tasks
from mage_plugins.memories import Reflections


def measure(env, answer=first_move, episodes=2, **panel):
    panel, settings = tasks.panel(env, [], "test", PanelSettings(**panel)), plain(episodes=episodes)
    played, control = (
        evaluate.play_panel(panel, settings, Reflections(), Scripted(answer).play, control)
        for control in (None, "no_memory")
    )
    return summary.summarize(panel, settings, played, {"no_memory": control})


def reader(ask):
    if ask.kind == "reflect":
        return ask.recap.split()[-1]
    return ask.prompt.memory[0].text if ask.prompt.memory else "left"


@dataclass
class Scored(Environment):
    """`pay(task, episode, move)` gives the reward, or raises."""

    pay: object
    metrics: object = dict

    def __post_init__(self):
        self.starts = Counter()

    def size(self, split):
        return 40

    def rules(self, task):
        return "Move."

    def play(self, task, start, luck):
        episode = self.starts[task.index] % 2
        self.starts[task.index] += 1
        move = yield Observation("?", ("left", "right"))
        reward = self.pay(task, episode, move)
        return Outcome("It was right", reward, reward > 0, "right", metrics=self.metrics())


@pytest.mark.parametrize("panel", [{"exact": True}, {"tasks": 32}])
def test_an_agent_adapted_only_if_it_gains_from_memory(panel, capsys):
    learns, ignores = (measure(Doors(), answer, **panel) for answer in (reader, first_move))
    assert (learns["adapted"], ignores["adapted"]) == (True, False)
    print_panel("doors", learns)
    print_panel("doors", ignores)
    said = capsys.readouterr().out
    assert said.count("The agent adapted") == said.count("No adaptation was shown") == 1
    assert measure(Doors(), reader, episodes=1, **panel)["adapted"] is None


@pytest.mark.parametrize(
    ("pay", "lacking"),
    [
        (lambda task, episode, move: episode, "the same episode with no memory"),  # it gets easier
        (lambda task, episode, move: (move == "right") - episode, "the first"),  # and harder
    ],
)
def test_one_of_the_two_gains_is_not_enough(pay, lacking):
    result = measure(Scored(pay), reader)
    assert result["adapted"] is False and result["verdict"].endswith(f"beat {lacking}.")


def test_what_never_varied_has_no_interval_but_a_steady_gain_has_one():
    nothing = measure(Scored(lambda *_: 0))
    unknown = {"mean": 0, "low": None, "high": None}
    assert nothing["episodes"][0]["reward"] == nothing["gain_over_first"] == unknown
    assert nothing["episodes"][0]["success"]["high"] > 0.05
    steady = measure(Scored(lambda task, episode, move: move == "right"), reader)
    unseen = 1.96**2 / (40 + 1.96**2)  # of the tasks might lose 1, where these gain 1
    assert steady["gain_over_first"]["low"] == pytest.approx(1 - 2 * unseen, abs=1e-4)
    assert steady["adapted"]
    assert intervals.student([0.1 + 0.2, 0.3])["low"] is None


def test_the_interval_of_a_rare_reward_covers():
    def covers(paid):
        figure = intervals.of_mean([10] * paid + [0] * (32 - paid))
        return figure["low"] is None or figure["low"] <= 1 <= figure["high"]

    chances = (math.comb(32, k) * 0.1**k * 0.9 ** (32 - k) for k in range(33) if covers(k))
    assert sum(chances) > 0.95  # Student's alone has 0.87


class Shop(Scored):
    """Product 0 has 31 goals, and nine others have one each."""

    def independent_unit(self, task):
        return max(task.index - 30, 0)


@pytest.mark.parametrize("panel", [{"tasks": None}, {"tasks": 10}, {"exact": True}])
def test_units_weigh_the_same_and_count_once(panel):
    env = Shop(lambda task, *_: task.index <= 30)
    result = measure(env, **panel)
    success = result["episodes"][0]["success"]
    assert result["units"] == 10 and success["mean"] == pytest.approx(0.1)
    assert "exact" in panel or success == intervals.of_share([1] + [0] * 9)
    drawn = tasks.panel(env, [], "validation", PanelSettings(**panel))
    pairs = list(zip(drawn.tasks, drawn.weights, strict=True))
    assert sum(w for t, w in pairs if t.index <= 30) == pytest.approx(sum(drawn.weights) / 10)
    assert all(evaluate.donors(drawn, t)[0].index > 30 for t, _ in pairs if t.index <= 30)


@pytest.mark.parametrize("loss", [0, -1])
@pytest.mark.parametrize("answer", [reader, first_move])
@pytest.mark.parametrize(
    "crashes",
    [
        lambda task, episode, won: task.index % 4 < 2 and not won,
        lambda task, episode, won: not won and episode,
        lambda task, episode, won: task.index % 2 and won,
    ],
)
def test_failures_raise_no_mean_and_no_gain(loss, answer, crashes):
    def result(crashes):
        def pay(task, episode, move):
            won = task.index % 3 == 0 or (move == "right") == (task.index % 4 > 0)
            return 1 / 0 if crashes(task, episode, won) else 1 if won else loss

        return measure(Scored(pay), answer)

    def means(entry):
        rows = [
            row[k] for row in entry["episodes"] + entry["no_memory"] for k in ("reward", "success")
        ]
        return [f["mean"] for f in (*rows, entry["gain_over_first"], *entry["gain_over_no_memory"])]

    whole, broken = result(lambda *_: False), result(crashes)
    assert broken["failed"] > 0
    assert all(now <= was + 1e-9 for now, was in zip(means(broken), means(whole), strict=True))


def test_results_and_rollouts_are_strict_json_and_a_metric_is_the_mean_of_its_known_values():
    values = iter([0.5, math.nan, math.inf, -math.inf, 1.5] * 200)
    env = Scored(lambda *_: 1, lambda: {"some": next(values), "none": math.nan, "\ud83d": 1})

    def answer(ask):
        return "left" if ask.kind == "act" else "half of \ud83d"

    def strictly(text):
        found = json.loads(text, parse_constant=pytest.fail)
        json.dumps(found, ensure_ascii=False).encode()
        return found

    entry = measure(env, answer) | {"exploitability": math.nan}
    entry = strictly(records.results(0, {"p": entry}))["panels"]["p"]
    metrics = entry["episodes"][0]["metrics"]
    assert {name: m["mean"] for name, m in metrics.items()} == {"some": 1, "\ufffd": 1}
    task = tasks.panel(env, [], "train", PanelSettings()).tasks[0]
    groups = scheduler.play_groups([task], 1, plain(), Reflections(), Scripted(answer).play)
    assert [m.get("some") for m in strictly(records.rollouts(0, groups))["metrics"]] == [
        0.5,
        None,
        None,
    ]
