"""Named panels, through `mage test` and into `mage report`."""

import json
from pathlib import Path

import pytest
from arenas import SMALL
from helpers import game
from runs import scalars

from mage_pl import ConfigError, Environment, NamedPanel, Opponent, PanelSettings, plugin
from mage_pl.config import layers, schema
from mage_pl.evaluation import panels
from mage_plugins.players import CFR, RandomPlayer


def results(folder):
    return json.loads(Path(folder, "test.json").read_text())["panels"]


def planned(env, opponents, **named):
    named = schema.read(dict[str, NamedPanel], named, "panels")[0]
    return {plan.name: plan for plan in panels.plans(env, opponents, PanelSettings(), named)}


def test_the_kuhn_panels_stack_on_a_run(fit, mage):
    fit("run", *SMALL, "--data.env.seats=[0]", steps=1)
    fewer = "--data.panels.five_hands.tasks=4", "--data.panels.first_seat=null"
    out = mage("test", "--ckpt_path=run", "--config=panels/kuhn", *fewer).out
    found = results("run")
    names = ["in_domain", "cfr", "unseen_pool", "counter", "switch", "second_seat", "five_hands"]
    assert list(found) == names and all(f"{name}: " in out for name in names)
    assert "Memory swapped" in out and "First episode's exploitability" in out
    assert found["cfr"]["episodes"][0]["reward"]["mean"] <= -1 / 18 + 1e-3
    assert found["cfr"]["swapped_with"] == "opponent"
    assert not found["unseen_pool"]["by_opponent"].keys() & found["in_domain"]["by_opponent"].keys()
    assert "ceilings" not in found["switch"]
    assert found["second_seat"]["ceilings"]["best"] == pytest.approx(0.3167, abs=1e-4)
    assert {shown["seat"] for shown in found["second_seat"]["transcripts"]} == {1}
    assert len(found["five_hands"]["episodes"]) == len(found["five_hands"]["swapped"]) == 5
    assert "test_five_hands_reward/episode_5" in scalars("run")


def test_the_tictactoe_panels_stack_on_a_run_and_a_report_copes_with_no_interval(fit, mage):
    fit("run", *SMALL, "--config=games/tictactoe", "--data.test.tasks=2", steps=1)
    names = layers.stack(layers.load("panels/tictactoe"))["data"]["panels"]
    fewer = [f"--data.panels.{name}.tasks=2" for name in names]
    out = mage("test", "--ckpt_path=run", "--config=panels/tictactoe", *fewer).out
    found = results("run")
    assert list(found) == ["in_domain", *names] and "Last episode's minimax_moves" in out
    assert list(found["mcts_1000"]["by_opponent"]) == ["mcts_1000"]
    (lone, *_) = found["unseen_pool"]["by_opponent"].values()
    assert lone["episodes"][0]["reward"]["low"] is None

    saved = json.loads(Path("run/test.json").read_text())
    saved["panels"] = {"in_domain": found["unseen_pool"] | lone}
    Path("run/test.json").write_text(json.dumps(saved))
    mage("report", "run", "--output", "page.html")
    page = Path("page.html").read_text()
    assert "Gain over swapped, paired" in page and "None" not in page


def test_a_panel_may_be_another_game_and_swaps_only_with_opponents_that_play_it():
    leduc = plugin(Environment, "openspiel", game="leduc_poker")
    usual = [Opponent("cfr", CFR()), Opponent("random", RandomPlayer())]
    mcts = {"name": "pool", "opponents": [{"name": "mcts", "player": "mcts"}]}
    plans = planned(
        leduc,
        usual,
        four={"env": {"game": "connect_four"}, "population": mcts},
        maze={"env": {"name": "maze"}},
    )
    assert plans["four"].others == usual[1:]
    assert not plans["maze"].opponents and leduc.game == "leduc_poker"


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"in_domain": {}}, "that name is taken"),
        ({"x": {"env": {"seat": [1]}}}, "panels.x.env.seat: .*did you mean 'seats'"),
        ({"x": {"env": {"name": "tictactoe"}}}, "panels.x: tic_tac_toe needs opponents"),
        ({"x": {"episodes": 0}}, "panels.x: episodes must be above 0"),
    ],
)
def test_a_wrong_panel_is_refused_by_its_key(named, message):
    with pytest.raises(ConfigError, match=message):
        planned(*game("kuhn"), **named)
