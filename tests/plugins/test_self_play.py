"""One live policy in both seats, its baselines, and the exploitability of its mix."""

import io
import json
import math
from pathlib import Path

import pyspiel
import pytest
from helpers import CHOICE, Scripted, game, plain, play_one, read_rollouts
from open_spiel.python import policy
from open_spiel.python.algorithms.exploitability import exploitability
from runs import state
from toys import Doors

from mage_pl import (
    Agent,
    Group,
    MetaEpisode,
    Mirror,
    Observation,
    Opponent,
    Outcome,
    PanelSettings,
    RunError,
    Task,
    Turn,
)
from mage_pl.evaluation import evaluate
from mage_pl.evaluation.mixing import Mixing
from mage_pl.rollout import tasks
from mage_plugins.memories import NoMemory
from mage_plugins.normalizers import Spiral

SELF = Opponent("self", Mirror())
CARDS = "Jack", "Queen", "King"


def test_each_game_is_trained_from_both_seats_and_neither_sees_the_others_card(mage):
    flags = "--data.groups=8", "--trainer.max_steps=1", "--trainer.default_root_dir=run"
    mage("fit", "--config=small/self_play", *flags)
    lines = read_rollouts("run")
    assert len(lines) == 32
    for own, other in zip(lines[:16], lines[16:], strict=True):
        chips = [sum(turn["reward"] for turn in line["turns"]) for line in (own, other)]
        assert own["seat"] == 1 - other["seat"] and chips[0] == -chips[1] != 0
        for line, paid in zip((own, other), chips, strict=True):
            assert {turn["advantage"] for turn in line["turns"]} == {paid}  # baselines start at 0
            assert all(turn["prompt"].count("Your card") == 1 for turn in line["turns"])
        assert own["turns"][0]["anchor"].split()[0] != other["turns"][0]["anchor"].split()[0]
    baselines = state("run")["plugins"]["normalizer"]["baselines"]
    assert baselines["0"] == pytest.approx(-baselines["1"])


def test_a_baseline_is_kept_for_each_game_and_seat():
    def advantage(reward, seat=0, part="a"):
        meta = MetaEpisode(Task(None, 0, seat=seat, part=part), [], [Turn(0, "act", "")], reward)
        return spiral.advantages(Group(meta.task, [meta]))[0][0]

    spiral = Spiral()
    assert [advantage(r) for r in (1, 1, -1)] == pytest.approx([1, 0.95, -1.0975])
    assert advantage(1, seat=1) == advantage(1, part="b") == 1


def test_it_mixes_with_a_league_whose_state_it_keeps(fit):
    league = "{name: league, every: 1, games: 2, opponents: [{name: cfr, player: cfr}]}"
    mixed = f"--data.population={{name: self_play, share: 0.4, others: {league}}}"
    fit("run", mixed, "--model.rollout.episodes=2", "--data.group_size=2", steps=3)
    met = {line["opponent"].partition("_")[0] for line in read_rollouts("run")}
    assert met == {"self", "cfr", "snapshot"}
    league = state("run")["plugins"]["population"]
    assert len(league["snapshots"]) == 3 and "self" not in league["ratings"]


def test_a_game_that_hides_the_other_seats_reward_is_refused():
    class OneSided(Doors):
        def play(self, task, start, luck):
            yield Observation("theirs", ("a",), for_opponent=True)
            yield Observation("ours", ("a",))
            return Outcome("won", 1.0, True)

    with pytest.raises(RunError, match="other seat's reward"):
        play_one(OneSided(), opponent=SELF)


def by_openspiel(chance_to_bet):
    """`chance_to_bet` takes the card and the moves so far."""
    table = policy.TabularPolicy(pyspiel.load_game("kuhn_poker"))
    for key in table.state_lookup:
        chance = chance_to_bet(CARDS[int(key[0])], key[1:])
        table.policy_for_key(key)[:] = 1 - chance, chance
    return exploitability(table.game, table)


def test_sampled_exploitability_is_openspiels(mage):
    def chance_to_bet(card, moves):
        agent = Agent.load("run", temperature=1)
        opening = f"Your card: {card}" + {"p": "\nThey check", "b": "\nThey bet"}.get(moves, "")
        if moves == "pb":
            agent.act(opening, ["check"])
        actions = ["fold", "call"] if "b" in moves else ["check", "bet"]
        move = agent.act("They bet" if moves == "pb" else opening, actions)
        chance = math.exp(sum(agent.reply.logprobs))
        return chance if move == actions[1] else 1 - chance

    flags = "--data.groups=32", "--trainer.max_steps=12", "--trainer.default_root_dir=run"
    mage("fit", "--config=small/self_play", *flags)
    assert "sampled at temperature 1" in mage("test", "--ckpt_path=run").out
    panel = json.loads(Path("run/test.json").read_text())["panels"]["in_domain"]
    assert panel["sampled_exploitability"] == pytest.approx(by_openspiel(chance_to_bet), abs=1e-5)
    assert abs(panel["sampled_exploitability"] - panel["exploitability"]) > 0.01


def test_free_replies_are_weighed_by_how_often_they_make_each_move():
    asked = iter(range(10**6))

    def answer(ask):  # bets or calls one time in four, in many words
        number = next(asked)
        return f"thought {number} <action>{ask.legal[number % 4 == 0]}</action>"

    env, pool = game("kuhn")
    panel = tasks.panel(env, pool, "test", PanelSettings(exact=True))
    settings = plain(action=type(CHOICE)(format="tagged"))
    found = evaluate.exploitability(panel, settings, NoMemory(), Mixing(Scripted(answer), 8).play)
    assert found == pytest.approx(by_openspiel(lambda card, moves: 0.25))


def test_long_free_replies_are_sampled_only_on_request(fit, mage):
    def figure(*flags):
        mage("test", "--ckpt_path=run", *flags)
        panels = json.loads(Path("run/test.json").read_text())["panels"]
        return panels["in_domain"]["sampled_exploitability"]

    free = "--model.rollout={episodes: 1, action: {format: plain, max_tokens: 65}}"
    fit("run", free, "--data.env={max_turns: 1, seats: [0]}", steps=0)
    assert figure() is None
    assert figure("--data.test.move_samples=2") == pytest.approx(1 - 1 / 18)  # it always forfeits


def test_a_person_tries_the_game_against_the_panels_opponents(mage, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("bet\ncall\n"))
    assert "reward=" in mage("try", "--config=small/self_play").out.splitlines()[-1]
