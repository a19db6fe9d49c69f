"""What a release stored opens in every later one. Never regenerate a folder under formats/."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, read_rollouts
from runs import state

from mage_pl.config import layers
from mage_pl.files import records
from mage_pl.model import checkpoint

SAMPLES = sorted((ROOT / "tests/formats").iterdir())


@pytest.fixture(params=SAMPLES, ids=lambda folder: folder.name)
def stored(request):
    shutil.copytree(request.param, "run")
    return request.param


def test_each_present_version_has_a_sample():
    newest = SAMPLES[-1]
    assert layers.load(str(newest / "config.yaml"))[0]["version"] == layers.VERSION
    assert (
        checkpoint.section(checkpoint.read(newest / "last.ckpt"))["version"] == checkpoint.VERSION
    )
    assert read_rollouts(newest)[0]["version"] == records.ROLLOUTS_VERSION
    assert json.loads((newest / "test.json").read_text())["version"] == records.RESULTS_VERSION


def test_a_stored_checkpoint_tests_as_it_did(mage, stored):
    Path("run/test.json").unlink()
    mage("test", "--ckpt_path", "run/last.ckpt")
    old, new = (
        json.loads((Path(f) / "test.json").read_text())["panels"]["in_domain"]
        for f in (stored, "run")
    )
    assert old.keys() <= new.keys()
    for was, now in zip(
        old["episodes"] + old["no_memory"], new["episodes"] + new["no_memory"], strict=True
    ):
        assert now["reward"] == pytest.approx(
            was["reward"]
        )  # sampled, so any change of weights shows


def test_a_stored_run_resumes_from_its_config(mage, stored):
    mage("fit", "--config", "run/config.yaml", "--trainer.max_steps", 3)
    assert state("run")["step"] == 3
    old, new = read_rollouts(stored), read_rollouts("run")
    assert new[: len(old)] == old and len(new) > len(old)
    assert (
        old[0].keys() <= new[-1].keys() and old[0]["turns"][0].keys() <= new[-1]["turns"][0].keys()
    )


def test_a_stored_checkpoint_exports(mage, stored):
    mage("export", "run/last.ckpt", "out", "--merge")
    assert Path("out/model.safetensors").exists()
