"""Each example runs, with a tiny model in place of the pretrained one."""

import json
import runpy
from pathlib import Path

import pytest
from helpers import ROOT
from runs import scalars

EXAMPLES = ROOT / "examples"
REWARDS = {"sums": {"correct", "brief"}, "calculator": {"correct", "called"}, "waiter": {"served"}}
REWARDS["search"] = {"found"}
TINY = (
    "--model.policy={name: scratch, lora: null}",
    "--data={groups: 1, group_size: 2, validation: {tasks: 2}, test: {tasks: 2, samples: 1}}",
    "--trainer={max_steps: 1, default_root_dir: run}",
)


@pytest.mark.parametrize(
    "name", sorted(path.parent.name for path in EXAMPLES.glob("*/config.yaml"))
)
def test_an_example_trains_and_is_tested(mage, monkeypatch, capsys, name):
    warm = [] if name == "sums" else ["--model.warm_start.steps=1"]
    mage("fit", "--config", EXAMPLES / name / "config.yaml", *TINY, *warm)
    assert {tag[8:] for tag in scalars("run") if tag.startswith("rewards/")} == REWARDS[name]
    mage("test", "--ckpt_path=run", "--plugin", EXAMPLES / name / "task.py")
    assert (
        json.loads(Path("run/test.json").read_text())["panels"]["in_domain"]["meta_episodes"] == 2
    )
    if name == "waiter":
        monkeypatch.setattr("sys.argv", ["serve.py", "run"])
        agent = runpy.run_path(str(EXAMPLES / "waiter/serve.py"))["agent"]
        assert f"Note 1: {agent.notes[0]}" in agent.reply.prompt
        assert "Second try:" in capsys.readouterr().out
