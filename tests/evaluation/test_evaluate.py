import random
from itertools import combinations
from statistics import fmean

import pytest
from helpers import CHOICE, Scripted, first_move, game, plain
from toys import Doors, Flaky

from mage_pl import Environment, Opponent, PanelSettings, Player, plugin
from mage_pl.evaluation import evaluate, intervals, summary
from mage_pl.rollout import tasks
from mage_plugins.memories import Reflections
from mage_plugins.players import CellOrder

CONTROLS = ("no_memory", "swapped")
POINTS = ("open", "after_pass", "after_bet", "after_pass_bet")


def measure(env, pool, answer, settings, controls=CONTROLS, **panel):
    panel = tasks.panel(env, pool, "test", PanelSettings(**panel))
    played, *others = (
        evaluate.play_panel(panel, settings, Reflections(), Scripted(answer).play, control)
        for control in (None, *controls)
    )
    return summary.summarize(panel, settings, played, dict(zip(controls, others, strict=True)))


def means(rows, name="reward"):
    return [row[name]["mean"] for row in rows]


def at_random(ask):
    return ask.legal[ask.seed % len(ask.legal)] if ask.legal else "a note"


def kuhn_expert(ask):
    """Tries the bluff or the call once, and repeats it unless a note says that it lost."""
    if ask.kind == "reflect":
        return ask.recap
    burnt = any(memo.text == "lost" for memo in ask.prompt.memory)
    if "fold" in ask.legal:
        return "fold" if burnt or "Jack" in ask.prompt.present else "call"
    return "bet" if "Jack" in ask.prompt.present and not burnt else "check"


def test_the_two_notes_of_kuhn_are_enough_to_reach_its_ceiling():
    env, pool = game("kuhn", seats=[0])
    result = measure(env, pool, kuhn_expert, plain(reflection=CHOICE), exact=True)
    assert result["meta_episodes"] == 18
    assert means(result["episodes"])[1:] == pytest.approx([0.45, 0.45])
    assert result["headroom_closed"] == pytest.approx(1)
    assert max(means(result["no_memory"])) <= result["ceilings"]["no_memory"]
    for row in result["episodes"]:
        assert row["reward"]["low"] == row["reward"]["mean"] == row["reward"]["high"]


def test_an_exact_panel_lists_every_sequence_of_fresh_deals():
    env, pool = game("kuhn", seats=[0])
    result = measure(env, pool, lambda ask: "bet", plain(start="fresh"), exact=True)
    assert result["meta_episodes"] == 3 * 6**3
    assert means(result["episodes"]) == pytest.approx([-0.1] * 3)
    wins = [(0.7, 4 / 6), (0.3, 3 / 6)]  # against those who call with the King only, and the other
    passed = [sum(share * (1 - (1 - win) ** k) for share, win in wins) for k in (1, 2, 3)]
    assert [row["pass_at_k"] for row in result["episodes"]] == pytest.approx(passed)
    assert result["ceilings"]["best"] == pytest.approx(0.2426, abs=1e-4)


def test_evaluation_plays_on_after_a_win():
    result = measure(Doors(), [], first_move, plain(stop_on_success=True), exact=True)
    assert means(result["episodes"], "success") == [0.5] * 3
    assert "ceilings" not in result


def door_expert(ask):
    if ask.kind == "reflect":
        return ask.recap.split()[-1]
    return (ask.prompt.memory and ask.prompt.memory[0].text) or "left"


def test_swapped_memory_is_another_opponents_and_figures_are_split_by_opponent():
    def answer(ask):  # it checks and folds, but bets against one who is noted to check
        if ask.kind == "reflect":
            return "bets" if "They bet" in ask.prompt.present else "checks"
        bluffs = any(memo.text == "checks" for memo in ask.prompt.memory)
        return ask.legal[bluffs and "bet" in ask.legal]

    env, _ = game("kuhn", seats=[0])
    never, always = (
        plugin(Player, "kuhn_table", **dict.fromkeys(POINTS, [chance] * 3)) for chance in (0, 1)
    )
    pool = [Opponent("never", never, 3), Opponent("always", always, 1)]
    result = measure(env, pool, answer, plain(episodes=2), exact=True)
    found = {
        name: [means(entry[run])[-1] for run in ("episodes", *CONTROLS)]
        for name, entry in result["by_opponent"].items()
    }
    assert found == {"never": [1, 0, 0], "always": [-1, -1, 0]}
    assert means(result["episodes"]) == [-0.25, 0.5]
    assert [gain["mean"] for gain in result["gain_over_swapped"]] == [0, 0.5]
    assert [gain["mean"] for gain in result["gain_over_no_memory"]] == [0, 0.75]
    assert result["swapped_with"] == "opponent"


def test_with_no_other_opponent_memory_is_swapped_for_another_tasks():
    result = measure(Doors(), [], door_expert, plain(), exact=True)
    assert result["swapped_with"] == "task"
    assert means(result["episodes"]) == [0.5, 1, 1] and means(result["swapped"]) == [0.5] * 3


def test_differences_are_paired_by_task_seed_and_luck():
    env, pool = game("tictactoe")
    result = measure(env, pool[1:3], at_random, plain(), tasks=30)
    last = result["episodes"][-1]["reward"]
    assert last["high"] - last["low"] > 2
    for control in CONTROLS:  # it reads no memory, so every pair is equal
        assert [gain["mean"] for gain in result[f"gain_over_{control}"]] == [0] * 3
    assert not result["adapted"]


def test_intervals_cover_the_true_value_95_times_in_100():
    env, pool = game("kuhn", seats=[0])
    covered = {"reward": 0, "success": 0}
    for seed in range(300):
        result = measure(env, pool, lambda ask: "bet", plain(episodes=1), (), tasks=40, seed=seed)
        for name, truth in {"reward": -0.1, "success": 0.7 * 4 / 6 + 0.3 * 3 / 6}.items():
            figure = result["episodes"][0][name]
            covered[name] += figure["low"] <= truth <= figure["high"]
    assert covered == pytest.approx({"reward": 285, "success": 285}, abs=10)


def test_the_samples_of_a_task_count_once():
    once, four_times = (  # they are all alike, and would halve a naive interval
        measure(Doors(), [], door_expert, plain(), tasks=24, samples=n) for n in (1, 4)
    )
    assert four_times["meta_episodes"] == 96
    assert four_times["gain_over_no_memory"] == once["gain_over_no_memory"]
    assert four_times["episodes"][0]["success"] == once["episodes"][0]["success"]


def test_intervals_of_paired_differences_and_of_shares_of_samples_cover():
    draws, covered = random.Random(0), {"difference": 0, "share": 0}
    for _ in range(1000):
        differences = draws.choices((-4, 0, 1, 3), (1, 5, 2, 2), k=64)
        chances = [draws.betavariate(1, 3) for _ in range(64)]
        shares = [sum(draws.random() < chance for _ in range(4)) / 4 for chance in chances]
        figures = intervals.student(differences), intervals.of_share(shares)
        for name, figure, truth in zip(covered, figures, (0.4, 0.25), strict=True):
            covered[name] += figure["low"] <= truth <= figure["high"]
    assert covered == pytest.approx({"difference": 950, "share": 950}, abs=20)


def test_intervals_of_known_samples():
    assert intervals.student([3]) == {"mean": 3, "low": None, "high": None}
    assert intervals.student([1, 2, 3])["high"] == pytest.approx(2 + 4.3027 / 3**0.5, abs=1e-4)
    assert intervals.of_share([0] * 10) == pytest.approx(
        {"mean": 0, "low": 0, "high": 0.2775}, abs=1e-4
    )
    assert intervals.of_share([0.5, 1]) == {"mean": 0.75, "low": 0, "high": 1}


def test_pass_at_k_is_over_episodes_and_pass_at_is_unbiased_over_samples():
    panel = tasks.panel(Doors(), [], "test", PanelSettings(tasks=20, samples=5))
    played = evaluate.play_panel(panel, plain(), Reflections(), Scripted(at_random).play)
    rows = summary.summarize(panel, plain(), played, {})["episodes"]
    wins = [[m.episodes[0].success for m in task.metas] for task in played.by_task().values()]
    subsets = {
        str(k): fmean(any(some) for task in wins for some in combinations(task, k))
        for k in (1, 2, 4, 5)
    }
    assert {k: figure["mean"] for k, figure in rows[0]["pass_at"].items()} == pytest.approx(subsets)
    passed = fmean(any(e.success for e in meta.episodes[:2]) for meta in played.metas)
    interval = rows[1]["pass_at_k_interval"]
    assert rows[1]["pass_at_k"] == interval["mean"] == pytest.approx(passed)
    assert interval["low"] < passed < interval["high"]


def honest(ask):
    return ask.legal["King" in ask.prompt.present]


# The honest agent loses every ante but its King's in the first seat. In the second, the best
# response bets the Jack (-1/2) and the King (1), and checks the Queen (0).
@pytest.mark.parametrize(
    ("answer", "first", "second"),
    [(first_move, -1, -1), (lambda ask: ask.legal[1], -1 / 3, -1 / 3), (honest, -1 / 3, -1 / 6)],
)
def test_the_exploitability_of_scripted_agents(answer, first, second):
    def found(*seats):
        panel = tasks.panel(*game("kuhn", seats=seats), "test", PanelSettings())
        return evaluate.exploitability(panel, plain(), Reflections(), Scripted(answer).play)

    expected = [-1 / 18 - first, 1 / 18 - second, -(first + second) / 2]
    assert [found(0), found(1), found(0, 1)] == pytest.approx(expected)


def test_the_share_of_moves_that_minimax_approves():
    # 0 keeps the draw, and so does 1 after their 4. After their 2, 3 fails to block 6.
    env = plugin(Environment, "tictactoe", seats=[0])
    pool = [Opponent("one", CellOrder(order=[4, 2, 6, 0, 1, 3, 5, 7, 8]))]
    (row,) = measure(env, pool, first_move, plain(episodes=1), (), exact=True)["episodes"]
    assert row["reward"]["mean"] == -10
    assert row["metrics"]["minimax_moves"]["mean"] == pytest.approx(2 / 3)


def test_a_fixed_list_gives_each_task_once_and_a_seed_fixes_the_panel():
    env = plugin(Environment, "maze", held_out_levels=12)

    def indices(**panel):
        return [task.index for task in tasks.panel(env, [], "test", PanelSettings(**panel)).tasks]

    assert sorted(indices(tasks=None)) == sorted(indices(tasks=100)) == list(range(12))
    assert indices(tasks=5) == indices(tasks=5) != indices(tasks=5, seed=1)


def test_failures_are_counted_and_scored_as_losses():
    result = measure(Flaky(share=0.1), [], first_move, plain(), ["no_memory"], tasks=50)
    assert result["meta_episodes"] < 50
    assert result["failed"] == 2 * (50 - result["meta_episodes"])  # the control meets the same luck
    assert means(result["episodes"], "success") == [result["meta_episodes"] / 50] * 3
    swapped = measure(Flaky(share=0.1), [], first_move, plain(), tasks=50)  # a donor may fail too
    assert swapped["failed"] > result["failed"]
    assert swapped["gain_over_swapped"][-1]["mean"] <= 0 < swapped["swapped"][-1]["reward"]["mean"]
