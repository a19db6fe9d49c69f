"""`mage sweep`, and the studies that are written for it."""

import json
from pathlib import Path

import pytest
from helpers import ROOT

from mage_pl.cli import sweep as command
from mage_pl.config.sweep import Sweep
from mage_pl.report import sweep_results

SMALL = {"groups": 2, "validation": {"tasks": 4}, "test": {"exact": False, "tasks": 4}}
TINY = {
    "seeds": [1, 2],
    "config": "small.yaml",
    "arms": {"only": {"trainer": {"max_steps": 2, "val_check_interval": 1}}},
    "columns": {"Third": "in_domain.episodes.-1.reward"},
    "reach": 99,
}


def written(**changes):
    Path("plans").mkdir(exist_ok=True)
    Path("plans/small.yaml").write_text(json.dumps({"extends": "kuhn_tiny", "data": SMALL}))
    Path("plans/tiny.yaml").write_text(json.dumps(TINY | changes, indent=1))
    return Path("plans/tiny.yaml").absolute()


def test_a_sweep_runs_every_seed_resumes_and_reports_what_was_measured(mage):
    first, runs = mage("sweep", written(), "--workers=2").out, Path("checkpoints/tiny/only")
    for seed in TINY["seeds"]:
        panel = json.loads((runs / f"{seed}/test.json").read_text())["panels"]["in_domain"]
        reward = panel["episodes"][-1]["reward"]["mean"]
        (row,) = (line for line in first.splitlines() if line.startswith(f"| only | {seed} |"))
        assert f"| {reward:.3f}" in row and row.endswith("| 96 (1 never) |")  # 2 x 2 x 8 x 3
    assert (runs.parent / "curves.png").stat().st_size > 1000
    assert "only (2 seeds)" in (runs.parent / "report.html").read_text()

    (runs / "2/test.json").unlink()
    again = mage("sweep", written(), "--workers=2").out
    assert "seed 1" not in again and "seed 2" in again
    assert "Resuming" in (runs / "2/log.txt").read_text()
    assert again.partition("| Arm")[2] == first.partition("| Arm")[2]

    # Results of other settings do not pass for the new ones, and one failure stops no other run.
    changed = mage("sweep", written(overrides={"data": {"groups": 3}}), "--workers=1", status=1)
    assert changed.out.count("data.groups: 2 -> 3") == 2 and "2 of 2 runs failed" in changed.err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seeds": [1, 1]}, "seeds holds 1 twice"),
        ({"seeds": 3}, "line 2: seeds must be a list"),
        ({"arms": {}}, "arms must not be empty"),
        ({"arms": {"../out": None}}, "'../out' cannot"),
        ({"arms": {"A": None, "a": None}}, "arms holds 'a' twice"),
        ({"colums": {}}, "did you mean 'columns'"),
        ({"plots": {"All": ["olny"]}}, "did you mean 'only'"),
        ({"arms": {"a": None, "b": {"data": {"grups": 1}}}}, "tiny.yaml, arm 'b': data.grups"),
    ],
)
def test_a_wrong_sweep_is_refused_before_any_run(mage, changes, message):
    assert message in mage("sweep", written(**changes), status=2).err
    assert not Path("checkpoints").exists()


def test_many_seeds_give_intervals_over_seeds_and_a_ratio_of_episodes(monkeypatch):
    class Run:
        def __init__(self, folder):
            seed, slow = int(folder.name), folder.parent.name == "slow"
            self.results = {"panels": {"p": {"reward": {"mean": seed}, "adapted": seed > 1}}}
            rising = {step: float(step >= seed * (1 + slow)) for step in range(9)}
            self.curves = {"x": rising, "groups/played": dict.fromkeys(range(8), 2)}

        def setting(self, key):
            return 5

    monkeypatch.setattr(sweep_results, "Run", Run)
    columns = {"Reward": "p.reward", "Adapted": "p.adapted"}
    sweep = Sweep([1, 2, 3, 4], {"slow": None, "quick": None}, columns=columns, curve="x", reach=1)
    table = sweep_results.write(sweep, Path("out"))
    assert "| slow | 2.500 (0.446 to 4.554) | 3 of 4 | 250 | 1.00 2.00 3.00 4.00 |" in table
    assert "`quick` needs 50% (2" in table


@pytest.mark.parametrize("path", sorted(ROOT.glob("studies/*.yaml")), ids=lambda path: path.stem)
def test_every_arm_of_a_shipped_study_resolves(path, tmp_path):
    sweep = Sweep.read(path)
    runs = command._runs(sweep, path, Path("runs"), tmp_path)
    assert len({run.folder for run in runs}) == len(sweep.arms) * len(sweep.seeds)
    assert len({run.digest for run in runs}) == len(sweep.arms)
