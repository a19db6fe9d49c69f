"""A tiny random model learns to adapt in Kuhn poker, through `mage fit`."""

import json
from pathlib import Path

FLAGS = [
    *("--config=small/kuhn", "--data.groups=32", "--trainer.max_steps=40"),
    *("--trainer.limit_val_batches=0", "--trainer.default_root_dir=run"),
]


def train_and_test(mage, *flags):
    mage("fit", *FLAGS, *flags)
    mage("test", "--ckpt_path", "run")
    return json.loads(Path("run/test.json").read_text())["panels"]["in_domain"]


def third_hand(rows):
    return rows[2]["reward"]["mean"]


def test_a_tiny_model_learns_to_adapt_and_cannot_with_its_notes_blanked(mage):
    panel = train_and_test(mage)
    assert third_hand(panel["episodes"]) > panel["ceilings"]["no_memory"] + 0.15
    assert third_hand(panel["no_memory"]) <= panel["ceilings"]["no_memory"]


def test_the_same_training_fails_with_its_memory_cut(mage):
    panel = train_and_test(mage, "--model.memory=none", "--model.warm_start.steps=0")
    # It does learn what needs no memory: uniform play earns -0.217.
    assert 0 < third_hand(panel["episodes"]) <= panel["ceilings"]["no_memory"]
