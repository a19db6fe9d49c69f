"""The study runner and the benchmark, at a tiny size."""

import itertools
import json
import sys
from pathlib import Path

import pytest
from helpers import ROOT
from models import save_model
from runs import finish, started

sys.path.append(str(ROOT))
from benchmarks.versus_trl import rounds
from studies.study import HOME, Study

TINY = {
    "seeds": [1, 2],
    "config": {"extends": "kuhn_tiny", "data": {"groups": 2, "validation": {"tasks": 4}}},
    "arms": {"only": {"trainer": {"max_steps": 2, "val_check_interval": 1}}},
    "columns": {"Third": "in_domain.episodes.-1.reward"},
    "reach": 99,
}


def test_a_study_runs_every_seed_resumes_and_reports_what_was_measured():
    Path("tiny.yaml").write_text(json.dumps(TINY))

    def study():
        with started("-m", "studies", "tiny.yaml", "--workers=1", PYTHONPATH=str(ROOT)) as process:
            return finish(process)

    first, runs = study(), Path("checkpoints/studies/tiny/only")
    for seed in TINY["seeds"]:
        panel = json.loads((runs / f"{seed}/test.json").read_text())["panels"]["in_domain"]
        reward = panel["episodes"][-1]["reward"]["mean"]
        assert f"| only | {seed} | {reward:.3f} | 96 (1 never) |" in first  # 2 x 2 x 8 x 3
    assert (runs.parent / "curves.png").stat().st_size > 1000
    (runs / "2/test.json").unlink()
    again = study()
    assert "seed 1" not in again and "seed 2" in again
    assert "Resuming" in (runs / "2/log.txt").read_text()
    assert again.partition("| Arm")[2] == first.partition("| Arm")[2]


@pytest.mark.parametrize("name", sorted(path.stem for path in HOME.glob("*.yaml")))
def test_every_arm_of_a_shipped_study_resolves(mage, name):
    study = Study.read(name, Path())
    for arm in study.arms.values():
        for number, layer in enumerate((study.config, arm, study.overrides)):
            Path(f"{number}.yaml").write_text(json.dumps(layer))
        assert (
            "env:" in mage("fit", *(f"--config={n}.yaml" for n in range(3)), "--print_config").out
        )


def test_the_benchmark_gives_both_trainers_the_same_work_and_ends_with_json():
    flags = ["--workloads=sokoban", "--steps=1", f"--model.policy.name={save_model('model')}"]
    flags += ["--data.group_size=2", "--data.env.max_turns=1", "--model.rollout.episodes=2"]
    with started("-m", "benchmarks.versus_trl", *flags, PYTHONPATH=str(ROOT)) as process:
        figures = json.loads(finish(process).splitlines()[-1])["sokoban"]
    assert figures["ratio"] == pytest.approx(figures["peer"] / figures["ours"], rel=0.05)
    assert figures["timed_steps"] == 1
    assert figures["distinct_tokens"] < figures["asked_tokens"]


@pytest.mark.parametrize(("each", "taken"), [(10, 3), (30, 3), (40, 2), (50, 1), (500, 1)])
def test_the_benchmark_takes_fewer_steps_on_a_slow_machine(each, taken):
    assert len(list(rounds(3, 90, clock=itertools.count(7, each).__next__))) == taken
