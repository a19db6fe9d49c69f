"""The benchmark, at a tiny size."""

import itertools
import json
import sys

import pytest
from helpers import ROOT
from models import save_model
from runs import finish, started

sys.path.append(str(ROOT))
from benchmarks.versus_trl import rounds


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
