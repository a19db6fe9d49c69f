"""The living populations: what they do, and that a run keeps and plots their state."""

import json
import re
from itertools import product
from statistics import fmean

import pytest
import torch
from arenas import SMALL, ScriptedArena, group, whole_and_halves
from helpers import first_move, game, plain, read_rollouts
from runs import scalars, weights

from mage_pl import ConfigError, Environment, Opponent, Task, plugin
from mage_pl.config import layers
from mage_pl.evaluation import evaluate
from mage_plugins.players import KuhnTable, RandomPlayer
from mage_plugins.populations.exploiter import Exploiter
from mage_plugins.populations.league import League
from mage_plugins.populations.prioritized import Prioritized

PAPERS = layers.stack(layers.load("games/kuhn"))["data"]["population"]["opponents"]


def population(name, **fields):
    return f"--data.population={json.dumps({'name': name, 'opponents': PAPERS, **fields})}"


def shares(pool):
    return {k.removeprefix("share/"): v for k, v in pool.metrics().items() if "share/" in k}


def against(env, opponent, *rewards):
    return group(Task(env, 0, opponent=opponent), *rewards)


def test_prioritized_draws_by_the_gap_to_each_opponents_ceiling():
    env, opponents = game("kuhn", seats=[0])
    pool = Prioritized(opponents=opponents, share=0.5)
    pool.measure(ScriptedArena(env, step=7))  # a run may take it up from another's checkpoint
    assert shares(pool) == pytest.approx({o.name: o.weight for o in opponents})
    best = [env.ceilings([o], 3, True).best for o in opponents]
    gaps = (1, 0.5, -1)
    pool.update([against(env, o, b - gap) for o, b, gap in zip(opponents, best, gaps, strict=True)])
    assert list(shares(pool).values()) == pytest.approx([0.15 + 1 / 3, 0.15 + 1 / 6, 0.2])
    assert pool.members("validation") == pool.members("test") == opponents


def test_without_a_ceiling_the_gap_is_to_a_groups_best_and_an_unmet_opponent_has_the_largest():
    env, opponents = game("tictactoe")
    beaten, open_, unmet = opponents[2:5]
    pool = Prioritized(opponents=[beaten, open_, unmet], share=1)
    pool.measure(ScriptedArena(env))
    pool.update([against(env, beaten, 10, 10), against(env, open_, 10, -10)])
    assert pool.metrics()[f"gap/{open_.name}"] == 10
    assert list(shares(pool).values()) == [0, 0.5, 0.5]


def test_a_league_is_bounded_and_loses_its_lowest_rated_snapshot():
    env, opponents = game("kuhn")
    league = League(opponents=opponents, every=2, size=2, games=2, share=0.4)
    for step in range(5):
        league.measure(ScriptedArena(env, step=step))
    older, newer = league.members("train")[3:]
    assert [older.player.weights, newer.player.weights] == [{"taken_at": 2}, {"taken_at": 4}]
    league.update([against(env, older, -1, -2), against(env, newer, 1, 2)])
    plotted = league.metrics()
    assert plotted["rating/snapshot_age_2"] == 16 and plotted["rating/snapshot_age_1"] < 0
    assert plotted["payoff/agent/snapshot_age_1"] == 1.5
    assert plotted["share/snapshot_age_2"] > plotted["share/snapshot_age_1"]
    assert plotted["share/snapshot_age_2"] + plotted["share/snapshot_age_1"] == pytest.approx(0.4)
    league.measure(ScriptedArena(env, step=6))
    assert [member.name for member in league.members("train")[3:]] == ["snapshot_2", "snapshot_6"]
    assert "payoff/snapshot_age_1/snapshot_age_2" in league.metrics()
    assert [league.metrics()[f"joined/snapshot_age_{age}"] for age in (1, 2)] == [6, 2]
    assert not any(re.search(r"snapshot_(\d|age_3)", tag) for tag in league.metrics())
    assert league.members("test") == opponents


def careful(ask):
    """Bold until it loses, so that the best response to one hand is not the best to three."""
    if ask.kind == "reflect":
        return "won" if "You won" in ask.prompt.present else "lost"
    bold = "King" in ask.prompt.present or not any(m.text == "lost" for m in ask.prompt.memory)
    return ask.legal[bold]


def response_to(answer, **fields):
    env, opponents = game("kuhn", **fields)
    pool, arena = Exploiter(opponents=opponents, every=1), ScriptedArena(env, answer, step=1)
    pool.check(env)
    pool.measure(arena)
    return pool, arena, pool.members("train")[-1]


def earned(arena, opponent):
    tasks = [Task(arena.env, 0, "train", opponent, seat) for seat in arena.env.seats]
    return [fmean(row) for row in arena.exact_rewards(tasks)]


# Against one who always checks and folds, bet. Against one who always bets and calls: fold the
# Jack (-1), call or bet with the Queen (0) and the King (2).
@pytest.mark.parametrize(("move", "value"), [(0, -1), (1, -1 / 3)])
def test_the_exact_response_earns_the_known_best_in_both_seats(move, value):
    pool, arena, response = response_to(lambda ask: ask.legal[move] if ask.legal else "note")
    assert earned(arena, response) == pytest.approx([value, value])
    assert pool.metrics()["agent_reward/response_age_1"] == pytest.approx(value)
    assert pool.metrics()["share/response_age_1"] == pytest.approx(0.3)


def test_no_table_does_better_than_the_exact_response_against_an_agent_that_adapts():
    _, arena, response = response_to(careful, seats=[1])
    rows, unused = list(product((0, 1), repeat=3)), (0.5, 0.5, 0.5)
    tables = [
        KuhnTable(open=a, after_pass=unused, after_bet=unused, after_pass_bet=b)
        for a, b in [*product(rows, rows), ((0.3, 0, 1), (0, 0.5, 1))]
    ]
    values = [earned(arena, Opponent("table", table))[0] for table in tables]
    assert earned(arena, response) == pytest.approx([min(values)])
    assert min(values) < max(values)


def test_an_exact_response_that_is_too_large_names_the_way_out(monkeypatch):
    monkeypatch.setattr(evaluate, "MAX_EXACT_BRANCHES", 100)
    with pytest.raises(ConfigError, match=r"data\.population.*set `exact` to false"):
        response_to(first_move)


def test_the_weakest_opponent_becomes_a_mutant_of_the_strongest_and_responses_are_bounded():
    env, opponents = game("tictactoe")
    strong, middle, weak = opponents = opponents[2:5]
    pool = Exploiter(opponents=opponents, every=1, size=2, candidates=2, games=2)
    pool.check(env)
    pool.update([against(env, strong, -10), against(env, middle, 0), against(env, weak, 10)])
    pool.measure(ScriptedArena(env, step=1, settings=plain(episodes=1)))
    now = {member.name: member.player for member in pool.members("train")}
    assert (now[strong.name], now[middle.name]) == (strong.player, middle.player)
    assert now[weak.name] not in (weak.player, strong.player)
    assert pool.state_dict()["lineages"][weak.name]["root"] == strong.name
    for step in (2, 3, 4):
        pool.measure(ScriptedArena(env, step=step, settings=plain(episodes=1)))
    assert len(pool.members("train")) == 5 and pool.metrics()["joined/response_age_1"] == 4
    assert pool.members("test") == opponents

    other = Exploiter(opponents=[middle], every=1, candidates=2, games=2)  # as a stage may make it
    other.check(env)
    other.load_state_dict(pool.state_dict())
    other.measure(ScriptedArena(env, step=5, settings=plain(episodes=1)))
    assert {middle.name, "response_5"} <= {member.name for member in other.members("train")}


def test_populations_that_cannot_work_are_refused():
    anyone = [Opponent("anyone", RandomPlayer())]
    with pytest.raises(ConfigError, match="must train on both"):
        League(opponents=anyone).check(plugin(Environment, "kuhn", seats=[0]))
    with pytest.raises(ConfigError, match="opponents that can mutate"):
        Exploiter(opponents=anyone).check(plugin(Environment, "tictactoe"))
    with pytest.raises(ConfigError, match="opponents that can mutate"):
        Exploiter(opponents=anyone, exact=False).check(plugin(Environment, "kuhn"))


def test_prioritized_resumes_and_is_plotted(fit):
    kept = whole_and_halves(fit, population("prioritized"), "--model.normalizer=running")
    assert len(kept["population"]["ceilings"]) == len(kept["normalizer"]["moments"]) == 3
    plotted = scalars("whole")
    assert len(set(plotted["population/share/aggressive"].values())) > 1
    assert {"population/gap/aggressive", "normalizer/std/aggressive"} <= set(plotted)


def test_an_exploiter_resumes_and_is_plotted(fit):
    flags = population("exploiter", every=2, size=2, share=0.6), "--model.rollout.episodes=2"
    kept = whole_and_halves(fit, *flags)["population"]
    assert sum(name.startswith("response_") for name in kept["lineages"]) == 2
    assert "response_2" in {line["opponent"] for line in read_rollouts("whole")}
    plotted = scalars("whole")
    assert "population/agent_reward/response_age_1" in plotted
    assert sum(plotted[f"population/mutations/{o['name']}"][5] for o in PAPERS) > 0


@pytest.mark.parametrize("lora", ["null", "{rank: 2}"])
def test_a_league_resumes_and_holds_frozen_copies_of_only_the_trained_weights(fit, lora):
    # With all draws going to snapshots, the pay-off table still plays the pool.
    flags = population("league", every=2, size=2, games=2, share=1), f"--model.policy.lora={lora}"
    snapshots = whole_and_halves(fit, *flags)["population"]["snapshots"]
    older, newest = snapshots.values()
    assert list(snapshots)[-1] == "snapshot_6"
    torch.testing.assert_close(list(newest.values()), list(weights("whole").values()))
    assert not all(torch.equal(older[name], newest[name]) for name in newest)
    assert {"lora_" in name for name in newest} == {lora != "null"}
    late = {line["opponent"] for line in read_rollouts("whole") if line["step"] >= 2}
    assert late <= {"snapshot_2", "snapshot_4"}
    tags = {"population/rating/agent", "population/payoff/snapshot_age_1/aggressive"}
    assert tags | {"reward_vs_snapshot/episode_3"} <= set(scalars("whole"))


def test_a_snapshot_plays_with_its_own_weights(fit):
    flags = *SMALL, population("league", every=2, games=2, share=1)
    for folder in ("kept", "changed"):
        fit(folder, *flags, steps=2)
    saved = torch.load("changed/last.ckpt")
    saved["mage_pl"]["plugins"]["population"]["snapshots"]["snapshot_2"]["lm_head.weight"] *= -50
    torch.save(saved, "changed/last.ckpt")
    for folder in ("kept", "changed"):
        fit(folder, *flags, steps=3)
    kept, changed = ([r for r in read_rollouts(f) if r["step"] == 2] for f in ("kept", "changed"))
    assert kept != changed
    opening = [[r["turns"][0]["response"] for r in run if not r["seat"]] for run in (kept, changed)]
    assert opening[0] and opening[0] == opening[1]  # the agent's own weights were left alone
