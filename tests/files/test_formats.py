"""What a release stored opens in every later one. Never regenerate a folder under formats/."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name

import pytest
import torch
import yaml
from helpers import ROOT, read_rollouts
from runs import state
from servers import LikeVLLM, chat, serving

from mage_pl.config import registry
from mage_pl.core.plugins import KINDS, Stateful
from mage_pl.files import migrations

FORMATS = ROOT / "tests/formats"
SAMPLES = sorted(FORMATS.iterdir())


def raw(folder):
    return torch.load(Path(folder) / "last.ckpt", weights_only=True)


@pytest.fixture
def stored(request, mage):
    """A copy of a sample as `run`, with the server that it names, and the flags to reach it."""
    sample = request.param
    shutil.copytree(sample, "run")
    tree, flags = yaml.safe_load((sample / "config.yaml").read_text()), []
    with ExitStack() as servers:
        if sample.name == "v1_vllm":
            base = "--model.sampler=local", "--model.policy.lora=null", "--model.optimizer.lr=0"
            mage("fit", "--config=run/config.yaml", *base, "--trainer.default_root_dir=base")
            mage("export", "base", "model")
            server = LikeVLLM("model", tells_odds=False)  # so it draws, as it did for the sample
            server.models = lambda body: (200, {"data": [{"id": "scratch"}]})
            flags = ["--model.sampler.url", servers.enter_context(serving(server))]
        if sample.name == "v1_server":
            reply = chat("<action>bet</action><remark>They fold.</remark>")
            (opponent,) = opponents = tree["data"]["population"]["opponents"]
            opponent["player"]["sampler"]["url"] = servers.enter_context(serving(lambda *_: reply))
            flags = ["--data.population.opponents", json.dumps(opponents)]
        yield sample, flags


every_sample = pytest.mark.parametrize("stored", SAMPLES, ids=lambda f: f.name, indirect=True)


def test_each_present_version_has_a_sample():
    versions = [
        {
            "config": yaml.safe_load((folder / "config.yaml").read_text())["version"],
            "checkpoint": raw(folder)["mage_pl"]["version"],
            "rollouts": read_rollouts(folder)[0]["version"],
            "results": json.loads((folder / "test.json").read_text())["version"],
        }
        for folder in SAMPLES
    ]
    card = json.loads((FORMATS / "v2/mage_agent.json").read_text())
    assert migrations.VERSIONS in [each | {"agent": card["version"]} for each in versions]


@every_sample
def test_a_stored_run_tests_exports_and_resumes(mage, stored):
    sample, flags = stored
    Path("run/test.json").unlink()
    mage("test", "--ckpt_path", "run/last.ckpt", *flags and ["--config=run/config.yaml", *flags])
    old, new = (
        json.loads((Path(f) / "test.json").read_text())["panels"]["in_domain"]
        for f in (sample, "run")
    )
    assert old.keys() <= new.keys()
    # The first episode is prompted alike under the old control and the new.
    firsts = (panel["no_memory"][0]["reward"]["mean"] for panel in (old, new))
    assert next(firsts) == pytest.approx(next(firsts))
    for was, now in zip(old["episodes"], new["episodes"], strict=True):
        # They are sampled, so any change of weights shows.
        assert now["reward"]["mean"] == pytest.approx(was["reward"]["mean"])

    mage("export", "run/last.ckpt", "out", "--merge")
    assert Path("out/model.safetensors").exists()

    steps = 5 if sample.name == "v1_questa" else 3  # it keeps no group in its third
    on = f"--trainer.max_steps={steps}", "--run.rollouts_every=1"
    assert "starts anew" not in mage("fit", "--config", "run/config.yaml", *on, *flags).err
    assert state("run")["step"] == steps
    old, new = read_rollouts(sample), read_rollouts("run")
    assert new[: len(old)] == old and len(new) > len(old)
    assert old[0].keys() <= new[-1].keys()
    assert old[0]["turns"][0].keys() <= new[-1]["turns"][0].keys()


@pytest.mark.parametrize("name", ["league", "exploiter", "questa"])
def test_a_stored_plugin_goes_on_from_its_state(mage, name):
    """As a run does that was never stopped."""
    shutil.copytree(FORMATS / f"v1_{name}", "run")
    assert any(raw("run")["mage_pl"]["plugins"].values())
    on = "--config=run/config.yaml", "--trainer.max_steps=3", "--run.rollouts_every=1"
    mage("fit", *on, "--trainer.default_root_dir=whole")
    mage("fit", *on)
    played = [
        [(line["opponent"], line["index"], line["hint"]) for line in lines if line["step"] == 2]
        for lines in map(read_rollouts, ("run", "whole"))
    ]
    assert played[0] == played[1]
    kept, again = (state(folder)["plugins"] for folder in ("run", "whole"))
    for kind, key in (
        ("population", "snapshots"),
        ("population", "lineages"),
        ("curriculum", "hard"),
    ):
        assert list(kept.get(kind, {}).get(key, ())) == list(again.get(kind, {}).get(key, ()))


@pytest.mark.parametrize(("old", "new"), migrations.CLASS_PATHS.items())
def test_a_class_that_moved_is_found_from_a_config_and_from_a_checkpoint(old, new):
    tree = {"version": 1, "trainer": {"plugins": [{"class_path": old}]}}
    section = {"version": 1, "plugins": {}, "config": tree}
    moved = migrations.migrated("config", tree, "")
    assert moved == migrations.migrated("checkpoint", section, "")["config"]
    assert moved["trainer"]["plugins"] == [{"class_path": new}]
    assert resolve_name(new).__name__ == old.rpartition(".")[2]


def test_every_built_in_class_with_state_becomes_its_registered_name():
    """For the checkpoints of scripts, which hold no config."""
    for kind in (kind for kind in KINDS if issubclass(kind, Stateful)):
        for name in set(registry.names(kind)) - {"mr_search"}:
            classes = {"it": registry.load(kind, name).__name__}
            section = {"version": 1, "plugins": {"it": {}}, "plugin_names": classes}
            assert migrations.migrated("checkpoint", section, "")["plugin_names"] == {"it": name}


def test_only_a_forfeit_that_was_gymnasiums_default_is_estimated_now():
    old = yaml.safe_load((FORMATS / "v1/config.yaml").read_text())
    old["data"]["env"] = env = {"name": "gymnasium", "forfeit": 0.0}
    new = old | {"model": {"policy": old["model"]["policy"] | {"adapter": None}}}
    trees = old, new, {"data": {"env": env}}
    read = [migrations.migrated("config", tree, "")["data"]["env"]["forfeit"] for tree in trees]
    assert read == [None, 0, 0]
