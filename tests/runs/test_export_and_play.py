import io
from pathlib import Path

import peft
import pytest
import torch
from models import ROLLOUT, save_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from mage_pl.model import checkpoint, loading
from mage_pl.model.policy import Policy

IDS = torch.tensor([[5, 60, 7, 80]])


def trained_and_untrained_logits(folder):
    saved = checkpoint.read(Path(folder) / "last.ckpt")
    settings = checkpoint.stored_policy(saved)
    policy = Policy(loading.find(settings), ROLLOUT)
    before = policy.base(IDS).logits
    policy.load_state_dict(
        {k.removeprefix("policy."): v for k, v in saved["state_dict"].items()}, strict=False
    )
    return policy.base(IDS).logits, before


@pytest.mark.parametrize(
    ("architecture", "lora", "merge"),
    [
        ("llama", True, False),
        ("llama", True, True),
        ("gpt2", True, False),
        ("gpt2", True, True),
        ("gpt2", False, False),
        ("scratch", False, True),
        ("scratch", True, True),
    ],
)
def test_an_export_gives_the_same_logits_through_from_pretrained(
    mage, fit, architecture, lora, merge
):
    name = (
        "scratch"
        if architecture == "scratch"
        else save_model(Path("model").absolute(), architecture)
    )
    fit(
        "run",
        "--model.policy.name",
        name,
        "--model.policy.lora",
        "{rank: 4}" if lora else "null",
        "--data.groups=4",
        steps=1,
    )
    mage("export", "run/last.ckpt", "out", *["--merge"] * merge)
    assert Path("out/adapter_config.json").exists() == (lora and not merge)
    trained, untrained = trained_and_untrained_logits("run")
    assert (trained - untrained).abs().max() > 1e-2
    loaders = [AutoModelForCausalLM, *[peft.AutoPeftModelForCausalLM] * (lora and not merge)]
    for loader in loaders:
        torch.testing.assert_close(
            loader.from_pretrained("out").eval()(IDS).logits, trained, atol=1e-4, rtol=0
        )
    assert AutoTokenizer.from_pretrained("out").chat_template


def test_an_export_overwrites_nothing_and_needs_a_base_for_its_adapter(mage, fit):
    fit("run", "--model.policy.lora.rank", 4, steps=1)
    assert "not an empty folder" in mage("export", "run", "run", "--merge", status=2).err
    assert "pass --merge" in mage("export", "run", "out", status=2).err


def test_a_person_plays_a_checkpoint_and_reads_its_notes(mage, fit, monkeypatch):
    fit("run", steps=1)
    # Each question has one legal answer among these, after one or two that are asked again.
    monkeypatch.setattr("sys.stdin", io.StringIO("raise\n CHECK \nFold\n" * 6))
    out = mage(
        "play", "--ckpt_path", "run", "--data.env.seats=[1]", "--model.rollout.total_turns=1"
    ).out
    assert "Your move (check, bet): That is not one of the moves." in out
    assert out.count("Your card: ") == 3 and out.count("The agent's note ") == 2
    assert len(out.splitlines()[-1].removeprefix("The agent's rewards: ").split()) == 3


def test_ctrl_d_leaves_a_game_cleanly(mage, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("4\n"))
    result = mage("play", "--config=kuhn_tiny", "--config=games/tictactoe", "--data.env.seats=[1]")
    assert "You are X." in result.out and result.out.count("Your move") == 2 and not result.err
    assert not Path("checkpoints").exists()


def test_a_slim_checkpoint_is_tested_as_the_whole_one_and_is_not_resumed(mage, fit):
    fit("run", steps=1)
    mage("export", "run", "slim.ckpt", "--slim")
    assert Path("slim.ckpt").stat().st_size < Path("run/last.ckpt").stat().st_size / 4
    whole, slim = (mage("test", "--ckpt_path", path).out for path in ("run", "slim.ckpt"))
    assert slim.partition("\n")[2] == whole.partition("\n")[2]
    assert "is slim" in fit("again", "--ckpt_path=slim.ckpt", status=2).err
    assert "exists" in mage("export", "run", "slim.ckpt", "--slim", status=2).err
