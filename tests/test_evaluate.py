import pytest
from helpers import CHOICE, Scripted, first_move, game, plain
from toys import Doors, Flaky

from mage_pl import PanelSettings, evaluate, summary, tasks
from mage_plugins.memories import Reflections

CONTROLS = ("no_memory", "swapped")


def measure(env, pool, answer, settings, **panel):
    panel = tasks.panel(env, pool, "test", PanelSettings(**panel))
    played, *controls = (
        evaluate.play_panel(panel, settings, Reflections(), Scripted(answer).play, control)
        for control in (None, "no_memory", "swapped")
    )
    return summary.summarize(panel, settings, played, dict(zip(CONTROLS, controls, strict=True)))


def means(rows, name="reward"):
    return [row[name]["mean"] for row in rows]


def kuhn_expert(ask):
    """Tries the bluff or the call once, and repeats it unless a note says that it lost."""
    if ask.kind == "reflect":
        return ask.seen.note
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


def test_intervals_cover_the_true_value_95_times_in_100():
    env, pool = game("kuhn", seats=[0])
    covered = {"reward": 0, "success": 0}
    for seed in range(300):
        result = measure(env, pool, lambda ask: "bet", plain(episodes=1), tasks=40, seed=seed)
        for name, truth in {"reward": -0.1, "success": 0.7 * 4 / 6 + 0.3 * 3 / 6}.items():
            figure = result["episodes"][0][name]
            covered[name] += figure["low"] <= truth <= figure["high"]
    assert covered == pytest.approx({"reward": 285, "success": 285}, abs=10)


def test_failures_are_counted_and_never_scored():
    result = measure(Flaky(share=0.1), [], first_move, plain(), tasks=50)
    assert result["meta_episodes"] < 50
    assert result["failed"] == 2 * (50 - result["meta_episodes"])  # the control meets the same luck
    assert means(result["episodes"]) == [1, 1, 1]
