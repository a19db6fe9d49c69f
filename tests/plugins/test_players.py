"""Opponents that solve, remember, change, or are language models."""

import json
import re
from pathlib import Path

import pytest
import torch
from arenas import SMALL, ScriptedArena
from helpers import Scripted, first_move, game, plain, play_one, read_rollouts
from models import save_model
from servers import chat, serving
from transformers import AutoModelForCausalLM

from mage_pl import ConfigError, Environment, Opponent, Player, Snapshot, Task, plugin
from mage_pl.rollout import scheduler
from mage_pl.rollout.meta_episode import Match
from mage_plugins.memories import Both
from mage_plugins.players import CFR, KuhnCounter, Minimax, Switch

CARDS = ("Jack", "Queen", "King")


def only(**player):
    return f"--data.population.opponents={json.dumps([{'name': 'model', 'player': player}])}"


@pytest.mark.parametrize(("seat", "value"), [(0, -1 / 18), (1, 1 / 18)])
def test_the_best_that_cfr_allows_is_the_games_value(seat, value):
    env = plugin(Environment, "kuhn", seats=[seat])
    assert env.ceilings([Opponent("cfr", CFR())], 1, False).best == pytest.approx(value, abs=1e-3)


def test_cfr_moves_by_the_table_that_its_ceilings_use():
    env = plugin(Environment, "kuhn")
    for move in (0, 1):
        arena = ScriptedArena(env, lambda ask, move=move: ask.legal[move], 0, plain(episodes=1))
        acted, listed = (
            arena.exact_rewards([Task(env, 0, "test", Opponent("", p), seat) for seat in (0, 1)])
            for p in (CFR(), CFR().kuhn_table())
        )
        assert [*acted[0], *acted[1]] == pytest.approx([*listed[0], *listed[1]])


def test_minimax_never_loses_and_noise_makes_it_beatable():
    env = plugin(Environment, "tictactoe")

    def rewards(noise):
        arena = ScriptedArena(env, lambda ask: ask.legal[ask.seed % len(ask.legal)])
        tasks = arena.tasks(150, Opponent("", Minimax(noise=noise)))
        return [group.members[0].episodes[0].reward for group in arena.play(tasks, 1, 1)]

    perfect, careless, blind = map(rewards, (0, 0.4, 1))
    assert max(perfect) == 0 and max(careless) == 10
    assert sum(perfect) < sum(careless) < sum(blind)
    assert not Minimax().plays("connect_four") and Minimax(depth=2).plays("connect_four")
    assert not Minimax(depth=2).plays("kuhn_poker")


def test_the_counter_adapts_within_a_meta_episode_and_forgets_between_them():
    env, counter = plugin(Environment, "kuhn"), Opponent("counter", KuhnCounter())
    task = Task(env, 0, "test", counter)
    bets = ScriptedArena(env, lambda ask: ask.legal[1] if ask.legal else "note")
    # Its Queen folds to the first bet, and then calls: the Jack loses 2, and the King wins 2.
    assert bets.exact_rewards([task])[0] == pytest.approx([0, -1 / 3, -1 / 3])
    # It bets only the King until it is folded to, in a third of first hands, and then always.
    folds = ScriptedArena(env, settings=plain(start="fresh"))
    first, second, _ = folds.exact_rewards([task])[0]
    assert [first, second] == pytest.approx([0, -1 / 3])


def test_switch_changes_after_so_many_episodes():
    env, (timid, bold, _) = game("kuhn")
    switch = Switch(first=bold.player, then=Switch(first=timid.player, then=bold.player), after=2)
    arena = ScriptedArena(env, settings=plain(episodes=4))
    (rewards,) = arena.exact_rewards([Task(env, 0, "test", Opponent("switch", switch))])
    assert rewards == pytest.approx([-1, -1, 0, -1])


@pytest.mark.parametrize("seat", [0, 1])
def test_a_model_opponent_and_the_agent_see_only_their_own_cards_and_notes(seat):
    def answer(ask):  # the first seat bets and the second folds, so no card is ever shown
        if ask.kind == "reflect":
            return "theirs" if ask.speaker else "ours"
        return "fold" if "fold" in ask.legal else "bet"

    agent, rival = Scripted(answer), Opponent("secret_name", Snapshot({}))
    task = Task(plugin(Environment, "kuhn"), 0, "train", rival, seat)
    (meta,) = scheduler.play([Match(task, 0, plain(), Both())], agent)
    rules = task.env.rules(task)
    ours, theirs = (
        "".join(a.prompt.text().replace(rules, "") for a in agent.asked if bool(a.speaker) == side)
        for side in (False, True)
    )
    (own,), (other,) = ({card for card in CARDS if card in text} for text in (ours, theirs))
    assert own != other
    assert "Note 2: ours" in ours and "theirs" not in ours and "secret_name" not in ours
    assert "Note 2: theirs" in theirs and "ours" not in theirs
    assert ("You won" in ours, "You won" in theirs) == (seat == 0, seat == 1)
    assert [turn.reply.text for turn in meta.turns if turn.kind == "reflect"] == ["ours"] * 2
    assert len(meta.turns) == 5


def test_a_model_opponents_invalid_reply_becomes_a_legal_move_at_no_cost_to_the_agent():
    meta = play_one(
        plugin(Environment, "tictactoe"),
        lambda ask: "nonsense" if ask.speaker else first_move(ask),
        opponent=Opponent("model", Snapshot({})),
    )
    assert len(meta.episodes) == 3 and not any(turn.invalid for turn in meta.turns)


def test_an_exact_panel_refuses_an_opponent_that_samples():
    env, (timid, *_) = game("kuhn")
    later = Opponent("later", Switch(first=timid.player, then=Snapshot({})))
    with pytest.raises(ConfigError, match="what the opponent 'later' samples"):
        ScriptedArena(env).exact_rewards([Task(env, 0, "test", later)])


def test_a_checkpoint_plays_as_its_agent_would(fit, mage):
    fit("old", *SMALL, "--model.memory=transcripts", "--model.policy.scratch.width=32", steps=1)
    fit("new", *SMALL, only(name="checkpoint", path="old"), "--model.warm_start.steps=1", steps=1)
    assert {line["opponent"] for line in read_rollouts("new")} == {"model"}
    assert "`temperature` to 0" in mage("test", "--ckpt_path=new", status=2).err

    mage("test", "--ckpt_path=old", only(name="checkpoint", path="old", temperature=0))
    mirror = json.loads(Path("old/test.json").read_text())["panels"]["in_domain"]
    assert [row["reward"]["mean"] for row in mirror["episodes"]] == [0, 0, 0]  # against itself
    saved = torch.load("old/last.ckpt")
    saved["state_dict"]["policy.model.lm_head.weight"] *= -1
    torch.save(saved, "opposite.ckpt")
    mage("test", "--ckpt_path=old", only(name="checkpoint", path="opposite.ckpt", temperature=0))
    assert json.loads(Path("old/test.json").read_text())["panels"]["in_domain"] != mirror
    assert "does not exist" in fit("lost", only(name="checkpoint", path="nowhere"), status=2).err


def test_any_model_is_an_opponent(fit, mage):
    player = {"name": "model", "path": save_model("rival"), "reply": {"format": "choice"}}
    fit("run", *SMALL, only(**player, memory="transcripts"), steps=1)
    assert {line["opponent"] for line in read_rollouts("run")} == {"model"}
    for run in ("one", "opposite"):  # opposite logits play otherwise
        model = AutoModelForCausalLM.from_pretrained("rival")
        model.model.norm.weight.data *= -1
        model.save_pretrained("rival")
        fit(run, *SMALL, only(**player, temperature=0), steps=1)
    assert read_rollouts("one") != read_rollouts("opposite")
    mage("test", "--ckpt_path=one")
    assert "nowhere" in fit("lost", only(name="model", path="./nowhere"), status=2).err


def test_an_endpoint_is_an_opponent_with_a_memory_of_its_own(fit, mage):
    prompts = []

    def answer(path, body, headers):
        prompts.append(prompt := body["messages"][0]["content"])
        move = "fold" if "Moves: fold" in prompt else "check"
        return chat(
            "<remark>a secret</remark>" if "<remark>" in prompt else f"<action>{move}</action>"
        )

    with serving(answer) as url:
        sampler = {"name": "openai", "url": url, "model": "any"}
        fit("run", *SMALL, only(name="sampler", sampler=sampler, memory="reflections"), steps=1)
        sampled = "--data.test={exact: false, tasks: 2}"
        assert "--config" in mage("test", "--ckpt_path=run", sampled, status=2).err
        mage("test", "--ckpt_path=run", "--config=run/config.yaml", sampled)
    shown = "".join(turn["prompt"] for line in read_rollouts("run") for turn in line["turns"])
    assert set(re.findall(r"They (\w+)", shown)) == {"check", "fold"}
    assert "secret" not in shown
    assert set(re.findall(r"Note \d: (.*)", "\n".join(prompts))) == {"a secret"}


def test_an_endpoint_that_cannot_be_an_opponent_is_refused():
    sampler = {"name": "openai", "url": "http://127.0.0.1:1/v1", "model": "any"}
    with pytest.raises(ConfigError, match="cannot constrain"):
        plugin(Player, "sampler", sampler=sampler, reply={"format": "choice"})
    with pytest.raises(ConfigError, match="a model of its own"):
        plugin(Player, "sampler", sampler="local")
