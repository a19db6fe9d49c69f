"""A tiny random model learns to adapt in Kuhn poker, through `mage fit`."""

import json
from pathlib import Path

from mage_plugins.envs.kuhn import Kuhn

# A token for each phrase: byte by byte, two layers are slow to find the card among the rules.
WORDS = [Kuhn().rules(None) + "\n\n", "This episode:\nYour card: ", "Jack", "Queen", "King"]
WORDS += [f"Note {n}: {note}\n" for n in (1, 2) for note in Kuhn.notes]
WORDS += [
    "\nYou: ",
    "\nThey ",
    ". You ",
    " against the ",
    "check",
    "bet",
    "fold",
    "call",
    *Kuhn.notes,
]
RECIPE = {
    "extends": "kuhn_tiny",
    "data": {"env": {"seats": [0]}, "groups": 48},
    "model": {
        "policy": {"scratch": {"words": WORDS}},
        "objective": {"gamma_step": 1},
        "normalizer": {"anchors": "per_episode", "score_weight": 0},
        "warm_start": {"steps": 40, "lr": 1e-3},
        "loss": {"entropy": 0, "uniform_kl": [[20, 1.0], [50, 0.1]], "explore": "actions"},
        "optimizer": {"lr": 1e-3},
    },
    "run": {"checkpoint_every": 100, "rollouts_every": 0},
    "trainer": {"max_steps": 60, "limit_val_batches": 0, "default_root_dir": "run"},
}


def train_and_test(mage, *flags):
    Path("recipe.yaml").write_text(json.dumps(RECIPE))
    mage("fit", "--config", "recipe.yaml", *flags)
    mage("test", "--ckpt_path", "run")
    return json.loads(Path("run/test.json").read_text())["panels"]["in_domain"]


def third_hand(rows):
    return rows[2]["reward"]["mean"]


def test_a_tiny_model_learns_to_adapt_and_cannot_with_its_notes_blanked(mage):
    panel = train_and_test(mage)
    assert third_hand(panel["episodes"]) > panel["ceilings"]["no_memory"] + 0.15
    assert third_hand(panel["no_memory"]) <= panel["ceilings"]["no_memory"]


def test_the_same_training_fails_with_its_memory_cut(mage):
    panel = train_and_test(mage, "--model.memory", "none", "--model.warm_start.steps", 0)
    # It does learn what needs no memory: uniform play earns -0.217.
    assert 0 < third_hand(panel["episodes"]) <= panel["ceilings"]["no_memory"]
