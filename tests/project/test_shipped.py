"""Every shipped config trains: the papers' on a tiny model, and the small ones as they are."""

import json
from pathlib import Path

import pytest
from helpers import ROOT, read_rollouts
from models import save_model

from mage_pl.config import layers

FEW = {"tasks": 2, "samples": 1, "exact": False}
LAYERS = "paper/common", "paper/one_gpu", "paper/ahead"
DATA = {
    "alfworld": "data/alfworld",
    "webshop": "data/webshop",
    "math": "data/gsm8k/train.jsonl",
}


def named(folder):
    return sorted(n for n in layers.shipped() if n.startswith(folder) and n not in LAYERS)


def one_step(mage, shared, *names):
    """With a small batch and short replies. A pretrained model gives way to a tiny one."""
    flags = [f"--config={name}" for name in names]
    tree = layers.stack([layer for name in names for layer in layers.load(name)])
    data = {"groups": 2, "group_size": 2, "validation": FEW, "test": FEW, "panels": None}
    model = {"rollout": {key: {"max_tokens": 4} for key in ("action", "reflection")}}
    model["warm_start"] = {"steps": min(tree["model"].get("warm_start", {}).get("steps", 0), 1)}
    if tree["model"]["policy"]["name"] != "scratch":
        model["policy"] = {"name": save_model("model", "qwen3")}
    if tree["model"].get("sampler", {}).get("name") == "vllm":  # `make test-vllm` has that
        model["sampler"] = "local"
    env = tree["data"]["env"]["name"]
    data["env"] = {"max_turns": 2} if env in ("alfworld", "sokoban", "webshop") else {}
    if names[0] in ("paper/kuhn", "paper/tictactoe"):  # a random model uses up every turn
        data["env"] = {"max_turns": 1}
    if env in ("alfworld", "webshop"):
        model["rollout"]["episodes"] = 2
    if env in DATA:
        data["env"]["path"] = str(shared(DATA[env]))
    if env == "dataset":
        rows = (json.dumps({"prompt": f"Say {n}.", "answer": str(n)}) for n in range(24))
        Path("rows.jsonl").write_text("\n".join(rows))
        data["env"]["path"] = "rows.jsonl"
        if "corpus" in tree["data"]["env"]:
            data["env"]["corpus"] = {"path": str(ROOT / "examples/search/people.txt")}
    if env == "alfworld":  # a game takes seconds to load
        data["env"] |= {"path": str(min(shared(DATA[env]).rglob("game.tw-pddl"))), "workers": 1}
    if tree["data"].get("curriculum", {}).get("name") == "questa":
        data["curriculum"] = {"samples": 0, "keep": [0, 1]}
    trainer = {"max_steps": 1, "devices": 1, "strategy": "auto", "default_root_dir": "run"}
    Path("tiny.yaml").write_text(json.dumps({"data": data, "model": model, "trainer": trainer}))
    mage("fit", *flags, "--config=tiny.yaml")
    lines = read_rollouts("run")
    assert len(lines) == (8 if "self_play" in names[0] else 4) and all(
        line["turns"] for line in lines
    )
    return lines


@pytest.mark.parametrize("name", named("paper/"))
def test_a_papers_config_runs_on_a_tiny_model(mage, shared, name):
    one_step(mage, shared, name)
    assert "with 95% intervals" in mage("test", "--ckpt_path", "run").out


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_a_layout_stacks_on_a_papers_config(mage, shared, layer):
    one_step(mage, shared, "paper/kuhn", layer)


SMALL = [name for name in named("small/") if name != "small/openenv"]  # which needs a server


@pytest.mark.parametrize(
    "name", [*SMALL, *named("pretrained/"), "kuhn_fresh", "kuhn_freetext", "kuhn_ahead"]
)
def test_a_small_config_trains(mage, shared, name):
    one_step(mage, shared, name)


@pytest.mark.parametrize("task", ["small/kuhn", "small/bandit"])
@pytest.mark.parametrize("method", ["grpo", "gigpo", "lamer", "orbit", "mage"])
def test_a_trained_baseline_stacks_on_a_task(mage, shared, task, method):
    flags = [task, f"baselines/{method}"]
    turns = one_step(mage, shared, *flags)[0]["turns"]
    assert any(turn["kind"] == "reflect" for turn in turns) == (method in ("lamer", "mage"))
    assert (turns[-1]["episode"] == 0) == (method in ("grpo", "gigpo"))


def test_the_shipped_agent_is_small_and_plays_with_no_training_and_then_no_network(
    mage, monkeypatch
):
    """This downloads SmolLM2-135M-Instruct."""
    assert (ROOT / "checkpoints/kuhn.ckpt").stat().st_size < 5e6
    moves = iter(["check", "fold"] * 6)
    monkeypatch.setattr("builtins.input", lambda question: next(moves))
    out = mage("play").out
    calls = []  # now that it is cached
    monkeypatch.setattr("socket.socket.send", lambda *args: calls.append(args) or 1 / 0)
    monkeypatch.setattr("ssl.SSLSocket.send", lambda *args: calls.append(args) or 1 / 0)
    mage("export", ROOT / "checkpoints/kuhn.ckpt", "adapter")
    assert not calls
    assert out.count("Your card: ") == 3
    assert "The agent's note 1: They " in out or "The agent's note 1: You " in out
