"""Living populations and curricula hold the same state on every rank."""

import json
from pathlib import Path

from arenas import SMALL
from helpers import read_rollouts
from runs import launch
from training.test_parallel import over

LEAGUE = "{name: league, every: 1, size: 1, games: 3, opponents: [{name: cfr, player: cfr}]}"
EXPLOITER = "{name: exploiter, every: 1, opponents: [{name: cfr, player: cfr}]}"
MAZE = [
    "--data.env={name: maze, sides: [5, 6], distance: [2, 4], max_turns: 4, hints: played, "
    "train_levels: 7, held_out_levels: 2}",
    *("--data.population=null", "--model.rollout.episodes=1"),
]
STAGES = "--data.curriculum={name: difficulty, window: 1, stages: [{until_success: 0.01}]}"
QUESTA = "--data.curriculum={name: questa, samples: 2, max_success: 0.5, max_redraws: 1}"
CASES = {
    "league_ddp": ("ddp", f"--data.population={LEAGUE}", "--model.policy.lora.rank=2", STAGES),
    "league_fsdp": ("fsdp", f"--data.population={LEAGUE}", "--model.normalizer=running"),
    "exploiter": ("fsdp", f"--data.population={EXPLOITER}", "--model.rollout.episodes=1"),
    "questa": ("fsdp", *MAZE, QUESTA),
    "adaptive": ("ddp", *MAZE, "--data.curriculum=adaptive_hints"),
}


def job(folder, strategy, *flags):
    common = "--config=kuhn_tiny", "--trainer.accelerator=cpu", "--model.rollout.episodes=2"
    place = f"--trainer.default_root_dir={folder}", "--trainer.max_steps=2"
    noting = "--trainer.callbacks+=arenas.Beliefs"
    return ["fit", *common, *SMALL, *place, noting, *over(strategy, 2), *flags]


def test_two_ranks_hold_the_same_state():
    launch([job(name, *case) for name, case in CASES.items()], nodes=1, devices=2)
    held = {}
    for name in CASES:
        first, second = (Path(name, f"beliefs_{rank}.json").read_text() for rank in (0, 1))
        same = first == second  # too large for a diff
        assert same, name
        held[name] = json.loads(first)
    for name in ("league_ddp", "league_fsdp"):
        assert list(held[name]["population"]["snapshots"]) == ["snapshot_2"]
        assert any(line["opponent"].startswith("snapshot_") for line in read_rollouts(name))
    assert held["league_ddp"]["curriculum"]["stage"] == 1
    assert "response_2" in held["exploiter"]["population"]["lineages"]
    assert held["questa"]["curriculum"]["hard"] and held["adaptive"]["curriculum"]["shares"]
