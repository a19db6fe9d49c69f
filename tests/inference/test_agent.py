"""A trained agent in a program."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import ROOT
from models import save_model
from servers import chat, serving

from mage_pl import Agent, ConfigError, Sampler, plugin
from mage_pl.training import metrics

SMALL = "--data.groups=2", "--data.group_size=2", "--data.validation={tasks: 3, temperature: 0}"
FREE = "{format: plain, max_tokens: 3}"


@pytest.mark.parametrize(
    "flags",
    [
        ["--model.policy.lora.rank=2", "--model.policy.name=model", "--model.memory=both"],
        [
            *("--config=prompts/full", "--model.rollout.list_actions=true"),
            *(f"--model.rollout.action={FREE}", f"--model.rollout.reflection={FREE}"),
            "--data.env.max_turns=2",
        ],
    ],
    ids=["constrained", "free"],
)
def test_it_is_prompted_and_replies_as_in_validation(mage, fit, monkeypatch, flags):
    save_model("model")
    played = []
    monkeypatch.setattr(
        metrics,
        "log_validation",
        lambda *args, log=metrics.log_validation: (played.append(args[2]), log(*args)),
    )
    fit("run", *SMALL, *flags, "--model.optimizer.lr=0.03", steps=1)
    mage("export", "run", "out")
    for source in ("run/last.ckpt", "out"):
        agent = Agent.load(source)
        for meta in played[0].metas:
            agent.notes, turns = [], iter(meta.turns)
            for episode in meta.episodes[:2]:
                for step in episode.steps:
                    legal = ("fold", "call") if "They bet" in step.observation else ("check", "bet")
                    assert agent.act(step.observation, legal) == step.action
                    turn = next(turns)
                    assert (agent.reply.prompt, agent.reply.ids) == (
                        turn.reply.prompt,
                        turn.reply.ids,
                    )
                end = episode.transcript.rpartition("\n")[2]
                assert agent.reflect(end, episode.reward / 5) == episode.reflection
                assert agent.reply.prompt == next(turns).reply.prompt
            assert agent.notes == [episode.reflection for episode in meta.episodes[:2]]


def test_notes_can_be_given_and_an_older_checkpoint_finds_its_rules():
    shutil.copytree(ROOT / "tests/formats/v1", "run")
    agent = Agent.load("run")
    agent.notes = ["They never fold."]
    agent.notes.append("They bluff.")
    assert agent.act("Your card: King", ["check", "bet"]) in ("check", "bet")
    rules = json.loads(next(Path("run/rollouts").iterdir()).read_text().splitlines()[0])
    opening = rules["turns"][0]["prompt"].partition("This episode:")[0]
    assert agent.reply.prompt.startswith(
        f"{opening}Note 1: They never fold.\nNote 2: They bluff.\n"
    )
    with pytest.raises(ConfigError, match="constrained"):
        Agent.load("run", sampler=plugin(Sampler, "openai", url="http://127.0.0.1:1/v1", model="m"))


def test_a_server_can_answer_for_it(fit):
    forms = (
        f"--model.rollout.{kind}={{format: tagged, max_tokens: 2}}"
        for kind in ("action", "reflection")
    )
    fit("run", *SMALL, *forms, "--data.env.max_turns=1", steps=0)
    asked = []
    reply = chat("<action>bet</action><remark>Bet again.</remark>")
    with serving(lambda path, body, headers: asked.append(body) or reply) as url:
        sampler = plugin(Sampler, "openai", url=url, model="mine")
        agent = Agent.load("run", sampler=sampler, rules="Win.")
        assert agent.act("A card.", ["check", "bet"]) == "bet"
        assert agent.reflect("You won.") == "Bet again."
        agent.act("A card.", ["check", "bet"])
        agent.close()
    assert asked[-1]["messages"][-1]["content"].startswith("Win.\n\nNote 1: Bet again.\n")
