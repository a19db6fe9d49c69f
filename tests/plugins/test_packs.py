"""Connect the Dots: packs of tasks, the one note, its credit, and the frozen lake."""

import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from episodes import by_expert, shown
from helpers import CHOICE, Scripted, first_move, plain, play_one

from mage_pl import (
    ConfigError,
    Episode,
    Group,
    LossInputs,
    MetaEpisode,
    PanelSettings,
    Reply,
    Task,
    Turn,
)
from mage_pl.algorithm import credit
from mage_pl.evaluation import evaluate
from mage_pl.rollout import packs, tasks
from mage_plugins.envs.dataset.environment import Dataset
from mage_plugins.envs.lake import FrozenLake
from mage_plugins.losses import REC
from mage_plugins.packs import ByPosition, OneNote, RestOfPack

PACK = plain(start="pack", episodes=4)
ROWS = [
    {"prompt": f"Shop {shop}, order {n}.", "answer": "x", "shop": f"S{shop}"}
    for shop in range(10)
    for n in range(5)
]


def pack_of(*rewards, tokens=1, note_penalty=0.0):
    turns = []
    for number in range(len(rewards)):
        turns += [Turn(number, "reflect", "", Reply(ids=(0,)), penalty=note_penalty)] * (number > 0)
        turns.append(Turn(number, "act", "", Reply(ids=(0,) * tokens)))
    return MetaEpisode(Task(None, 0), [Episode("", r, r > 0) for r in rewards], turns)


def credited(*members, **settings):
    credit.assign(Group(members[0].task, list(members)), RestOfPack(), ByPosition(**settings))
    return members


def values(meta, kind, name):
    return [getattr(turn, name) for turn in meta.turns if turn.kind == kind]


def test_returns_are_the_papers():
    (meta,) = credited(pack_of(1, 0, 1, 1))
    assert values(meta, "act", "return_") == pytest.approx([0.75, 2 / 3, 1, 1])
    assert values(meta, "reflect", "return_") == pytest.approx([0.5, 2 / 3, 0.5])
    (meta,) = credited(pack_of(1, 0, 1, 1, note_penalty=0.1))
    assert values(meta, "reflect", "return_") == pytest.approx([1.9 / 4, 1.9 / 3, 0.9 / 2])


def test_a_turn_is_compared_with_its_kind_and_position_in_its_own_group():
    elsewhere = replace(pack_of(9, 9), task=Task(None, 1))
    good, bad, alone = credited(pack_of(1, 1), pack_of(1, 0), elsewhere)
    assert [turn.advantage for turn in good.turns] == pytest.approx([0.25, 0.25, 0.5])
    assert [turn.advantage for turn in bad.turns] == pytest.approx([-0.25, -0.25, -0.5])
    assert [turn.advantage for turn in alone.turns] == [0, 0, 0]


@pytest.mark.parametrize(("tokens", "heat"), [(2, 1 / math.log(2)), (50, 0.8), (1, math.inf)])
def test_long_failures_are_evened_out(tokens, heat):
    members = credited(pack_of(1), pack_of(0, tokens=tokens))
    wanted = [a * math.exp(a / heat) for a in (0.5, -0.5)]
    assert [meta.turns[0].advantage for meta in members] == pytest.approx(wanted)
    plainly = credited(pack_of(1), pack_of(0, tokens=tokens), rebalance=False)
    assert [meta.turns[0].advantage for meta in plainly] == [0.5, -0.5]


def test_rec_masks_what_has_moved_too_far_and_weighs_by_no_ratio():
    ratio = torch.tensor([1.1, 1.3, 0.5, 0.9, 0.7, 3.0])
    advantage, logprob = torch.tensor([2.0, 2, 2, -1, -1, -1]), torch.zeros(6, requires_grad=True)
    inputs = LossInputs(logprob, logprob + ratio.log(), advantage, torch.arange(6), 0.2, None)
    REC().terms(inputs)[0].sum().backward()
    assert logprob.grad.tolist() == [-2, 0, -2, 1, 0, 1]


def test_the_note_is_rewritten_and_an_unreadable_one_erases_it():
    notes = iter(["<remark>first</remark>", "<remark>second</remark>", "no tag"])
    settings = replace(PACK, reflection=replace(CHOICE, format="tagged"))
    meta = play_one(
        FrozenLake(), lambda ask: "1" if ask.kind == "act" else next(notes), settings, OneNote()
    )
    prompts = {turn.episode: turn.reply.prompt for turn in meta.turns if turn.kind == "act"}
    assert ["first" in prompts[n] for n in range(4)] == [False, True, False, False]
    assert "Note: second" in prompts[2] and "Note" not in prompts[3]
    rewriting = [turn for turn in meta.turns if turn.kind == "reflect"][1]
    assert "Note: first" in rewriting.reply.prompt


def test_a_packs_lakes_differ_and_share_their_controls():
    def controls(task):
        seen = [shown(env, [button], seed=task.seed, pack=task.pack)[1] for button in "1234"]
        return tuple(each.text.splitlines()[0] for each in seen)

    env = FrozenLake()
    found = [{controls(packs.nth(Task(env, seed), n)) for n in range(8)} for seed in range(200)]
    assert all(len(one) == 1 for one in found) and len(set.union(*found)) == 24
    meta = play_one(env, first_move, PACK)
    assert len({episode.steps[0].observation for episode in meta.episodes}) == 4


def test_a_true_note_holds_only_what_was_seen():
    env = FrozenLake(controls=["left", "up", "right", "down"], holes=0)
    note = env.true_note([shown(env, ["2"]), shown(env, ["1"], start=1)])
    assert note == "up is 2\ndown is unknown\nleft is 1\nright is unknown"


def test_knowing_the_controls_helps_and_hints_lead_to_the_goal():
    def wins(env):
        return sum(by_expert(env, seed, episodes=1)[0][-1].success for seed in range(200))

    assert wins(FrozenLake(told=True)) > wins(FrozenLake()) + 30
    for seed in range(20):
        follow = lambda ask: ask.prompt.present.rpartition("Hint: press ")[2][:1]  # noqa: E731
        meta = play_one(FrozenLake(), follow, plain(episodes=1), seed=seed, hint=1.0)
        assert meta.episodes[0].success


def test_a_data_set_forms_packs_by_a_column_and_keeps_each_in_one_split():
    env = Dataset(rows=ROWS, pack_column="Shop")
    env.prepare()
    shops = {}
    for split in ("train", "validation", "test"):
        for index in range(env.size(split)):
            meta = play_one(env, lambda ask: "x", PACK, seed=index, index=index, split=split)
            asked = [episode.steps[0].observation for episode in meta.episodes]
            (shop,) = {text.partition(",")[0] for text in asked}
            assert len(set(asked)) == 4 and shops.setdefault(shop, split) == split
    assert len(shops) == 10
    with pytest.raises(ConfigError, match=r"rows\[50\]: it has no `shop`"):
        Dataset(rows=[*ROWS, {"prompt": "Alone.", "answer": "x"}], pack_column="shop").prepare()


def test_each_position_of_a_panel_meets_each_task_once():
    env = Dataset(rows=ROWS, test_only=True)
    panel = tasks.panel(env, [], "test", PanelSettings(tasks=None))
    played = evaluate.play_panel(panel, PACK, OneNote(), Scripted(lambda ask: "x").play)
    for n in range(4):
        assert len({meta.episodes[n].steps[0].observation for meta in played.metas}) == len(ROWS)


def test_a_pack_has_no_ceiling_of_a_repeated_task(fit, mage):
    fit("run", "--model.rollout.start=pack", "--model.rollout.episodes=2", steps=1)
    mage("test", "--ckpt_path=run", "--data.test={exact: false, tasks: 4}")
    assert "ceilings" not in json.loads(Path("run/test.json").read_text())["panels"]["in_domain"]
