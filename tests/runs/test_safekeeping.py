"""Nothing that a run stored is replaced unasked, leaked, or read against other data or weights."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
import toys
import yaml
from helpers import ROOT, read_rollouts
from models import save_model
from runs import state, weights
from servers import chat, serving

SMALL = "--data.groups=2", "--data.group_size=2", "--data.validation.tasks=2"
TOKEN = "not-a-real-token"
GUARDED = """
from dataclasses import dataclass, field
from mage_pl import Environment, Observation, Outcome

@dataclass
class Guarded(Environment):
    headers: list[str] = field(default_factory=list)
    pin: int = 0
    sampler: str = "top_k"

    def rules(self, task):
        return "Pick."

    def play(self, task, start, luck):
        assert self.headers == ["Bearer not-a-real-token"]
        assert (self.pin, self.sampler) == (918273645, "top_k")
        pick = yield Observation("?", actions=("a", "b"))
        return Outcome("Done.", float(pick == "a"), pick == "a")
"""


def project(folder="project", word="plums", rows=30):
    """A config, with its data, plugin file and model beside it under relative names."""
    home = Path(folder)
    home.mkdir(exist_ok=True)
    lines = (json.dumps({"problem": f"Count {n} {word}.", "answer": str(n)}) for n in range(rows))
    (home / "sums.jsonl").write_text("\n".join(lines))
    (home / "mine.py").write_text(GUARDED)
    if not (home / "base").exists():
        save_model(home / "base")
    few = {"tasks": 2}
    tree = {
        "plugins": ["mine.py"],
        "data": {"env": {"name": "math", "path": "sums.jsonl"}, "groups": 2, "group_size": 2},
        "model": {
            "policy": {"name": "base", "lora": {"rank": 2}},
            "rollout": {"episodes": 1, "action": {"format": "boxed", "max_tokens": 1}},
        },
        "run": {"rollouts_every": 1},
        "trainer": {"max_steps": 1, "precision": "32-true"},
    }
    tree["data"] |= {"validation": few, "test": few}
    (home / "my.yaml").write_text(json.dumps(tree))
    return f"--config={home}/my.yaml", f"--trainer.default_root_dir={home}/run"


def test_paths_mean_the_same_from_any_folder_and_after_the_project_moved(mage):
    project(".", "nails")  # files of the same names, where the command is typed
    mage("fit", *project())
    Path("project").rename("moved")
    mage("fit", "--config=moved/run/config.yaml", "--trainer.max_steps=2")
    prompts = [line["turns"][0]["prompt"] for line in read_rollouts("moved/run")]
    assert len(prompts) == 8 and all("plums" in prompt for prompt in prompts)
    Path("moved").rename("again")
    mage("test", "--ckpt_path=again/run")
    assert "plums" in Path("again/run/test.json").read_text()
    mage("export", "again/run", "out")
    mage(
        "fit",
        "--config=again/my.yaml",
        "--trainer.default_root_dir=again/run",
        "--trainer.max_steps=3",
    )


def test_other_data_or_base_weights_are_refused(mage):
    flags = project()
    mage("fit", *flags)
    project(rows=40)
    for command in (
        ["test", *flags],
        ["validate", *flags],
        ["fit", *flags, "--trainer.max_steps=2"],
    ):
        assert "differs from what the run began with" in mage(*command, status=2).err
    mage(
        "fit", "--ckpt_path=project/run", "--trainer.default_root_dir=new", "--trainer.max_steps=2"
    )
    project()
    mage("test", *flags)
    assert "split otherwise" in mage("test", *flags, "--data.env.split_seed=1", status=2).err
    shutil.rmtree("project/base")
    save_model("project/base", initializer_range=0.123)
    for command in (["test", *flags], ["fit", *flags], ["export", "project/run", "out"]):
        assert "is not the one that was trained on" in mage(*command, status=2).err


def test_a_variables_value_reaches_its_plugin_and_no_file(mage, fit, monkeypatch):
    Path("mine.py").write_text(GUARDED)
    monkeypatch.setenv("JUDGE", TOKEN)
    monkeypatch.setenv("PIN", "918273645")
    logger = {
        "class_path": "CSVLogger",
        "init_args": {"save_dir": "logs", "prefix": "${oc.env:JUDGE}"},
    }
    env = {
        "name": "guarded",
        "headers": ["Bearer ${model.policy.chat_options.key}"],
        "pin": "${oc.env:PIN}",
    }
    tree = {
        "plugins": ["mine.py"],
        "data": {"env": env, "population": None, "test": {"exact": False, "tasks": 2}},
        "model": {"memory": "none", "policy": {"chat_options": {"key": "${oc.env:JUDGE}"}}},
        "trainer": {"logger": logger},
    }
    Path("my.yaml").write_text(json.dumps(tree))
    printed = fit("out/run", "--config=my.yaml", "--print_config").out
    fit("out/run", "--config=my.yaml", *SMALL, steps=1)
    mage("fit", "--config=out/run/config.yaml", "--trainer.max_steps=2")
    mage("test", "--config=out/run/config.yaml")
    mage("export", "out/run", "out/slim.ckpt", "--slim")
    stored = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    for secret in (TOKEN, "918273645"):
        assert secret.encode() not in stored and secret not in printed
        assert secret not in str(torch.load("out/run/last.ckpt")["mage_pl"])
    alone = "test", "--ckpt_path=out/slim.ckpt", "--plugin=mine.py"
    assert "does not hold data.env.headers[0]" in mage(*alone, status=2).err


@pytest.mark.parametrize("where", ["tuple", "panel"])
def test_a_checkpoint_alone_calls_no_server_whatever_holds_its_name(mage, where):
    saved, asked = torch.load(ROOT / "tests/formats/v1_server/last.ckpt"), []
    data = saved["mage_pl"]["config"]["data"]
    with serving(lambda *sent: asked.append(sent) or chat("bet")) as url:
        (opponent,) = data["population"]["opponents"]
        opponent["player"]["sampler"] |= {"url": url, "name": b"OpenAI"}
        data["population"]["opponents"] = (opponent,)
        if where == "panel":
            parts = ({"name": "a", "env": "kuhn", "opponents": (opponent,)},)
            data["panels"] = {"more": {"env": {"name": "mix", "parts": parts}}}
            data["population"]["opponents"] = [{"name": "any", "player": "random"}]
        torch.save(saved, "theirs.ckpt")
        assert "never names a server" in mage("test", "--ckpt_path=theirs.ckpt", status=2).err
    assert not asked


def test_a_second_measurement_keeps_the_first(mage, fit):
    fit("run", *SMALL, "--data.test={exact: false, tasks: 2}", steps=1)
    texts = []
    for tasks in (2, 2, 3, 2):
        mage("test", "--ckpt_path=run", "--data.test.tasks", tasks)
        texts.append(Path("run/test.json").read_text())
    kept = {path.name: path.read_text() for path in Path("run").glob("test*.json")}
    assert kept == {"test.json": texts[0], "test.1.json": texts[0], "test.2.json": texts[2]}


def test_best_is_resumed_where_last_is_gone_and_no_worse_one_replaces_it(mage, fit):
    fit("run", *SMALL, steps=2)
    best = torch.load("run/best.ckpt")
    best["callbacks"]["RunFolder"]["best"] = 100.0
    torch.save(best, "run/best.ckpt")
    fit("run", *SMALL, steps=3)
    Path("run/last.ckpt").unlink()
    assert "already at step 2" in fit("run", *SMALL, steps=1, status=2).err
    assert "Resuming from" in fit("run", *SMALL, steps=4).out
    assert state("run")["step"] == 4
    torch.testing.assert_close(weights("run", "best"), best["state_dict"], atol=0, rtol=0)
    tested = mage("test", "--trainer.default_root_dir=run", "--ckpt_path=best", "--print_config")
    assert yaml.safe_load(tested.out)["data"]["groups"] == 2


def test_weights_that_diverged_are_not_saved(mage, fit):
    lr = "--model.optimizer.lr=[[0, 1e-3], [1, 1e15]]"
    err = fit("run", *SMALL, lr, "--model.optimizer.weight_decay=0", steps=6, status=1).err
    assert "The last good checkpoint" in err
    mage("validate", "--ckpt_path=run")


def test_state_follows_the_registered_name_and_must_be_taken_back(fit, install, monkeypatch):
    install(toys.ENTRY_POINTS)
    flags = *SMALL, "--data.curriculum=alternate"
    fit("whole", *flags, steps=2)
    fit("run", *flags, steps=1)
    renamed = dataclass(type("Renamed", (original := toys.Alternate,), {}))
    monkeypatch.setattr(toys, "Alternate", renamed)
    fit("run", *flags, steps=2)
    assert state("run")["plugins"] == state("whole")["plugins"]
    monkeypatch.delattr(original, "load_state_dict")
    assert "cannot take back the state" in fit("run", *flags, steps=3, status=2).err
