"""Sampling beside training."""

import json
import math
import os
import signal
from pathlib import Path

import arenas
import pytest
from helpers import read_rollouts
from runs import launch, scalars, state

from mage_pl import SamplerLost
from mage_pl.rollout.scheduler import Scheduler
from mage_pl.training import ppo
from mage_plugins.samplers.local import Local

SIZE = 8  # meta-episodes in a step


def ahead(lag):
    return [*arenas.SMALL, f"--model.rollout.max_staleness={lag}"]


def lags(folder):
    return [
        line["step"] - turn["weights_version"]
        for line in read_rollouts(folder)
        for turn in line["turns"]
    ]


def deals(folder):
    """What each step drew, whatever was played."""
    return [
        (m["step"], m["group"], m["opponent"], m["turns"][0]["prompt"])
        for m in read_rollouts(folder)
    ]


@pytest.fixture
def eager(monkeypatch):
    """As if sampling were far quicker than the update: all that is allowed is played beside it."""
    work = Scheduler.work_until
    monkeypatch.setattr(Scheduler, "run", lambda self, enough=lambda: False: work(self, enough))
    monkeypatch.setattr(Scheduler, "work_until", lambda self, enough: work(self, lambda: False))


@pytest.mark.parametrize("lag", [1, 3])
def test_the_lag_reaches_its_bound_and_never_passes_it(fit, eager, lag):
    fit("run", *ahead(lag), steps=6)
    assert min(lags("run")) == 0 and max(lags("run")) == lag
    assert list(scalars("run")["rollout/staleness"].values()) == [min(n, lag) for n in range(6)]


def test_weights_that_stand_still_play_what_they_would_in_turn(fit):
    for folder, lag in ("turn", 0), ("ahead", 2):
        fit(folder, *ahead(lag), "--model.optimizer.lr=0", steps=4)
    played = read_rollouts("ahead")
    for turn in (turn for line in played for turn in line["turns"]):
        del turn["weights_version"]
    assert played == read_rollouts("turn")
    assert set(scalars("turn")["rollout/staleness"].values()) == {0}


def test_the_loss_weighs_a_stale_token_by_how_its_chance_has_changed(fit, eager, monkeypatch):
    seen, loss = {}, ppo.policy_loss

    def noting(tokens, before, reference, settings, step, weights):
        ratios = (before - tokens.sampled_logprob).exp().clamp(max=settings.importance_cap)
        seen.setdefault(step, []).extend(ratios.tolist())
        return loss(tokens, before, reference, settings, step, weights)

    monkeypatch.setattr(ppo, "policy_loss", noting)
    fit("run", *ahead(2), "--model.optimizer.lr=0.01", steps=3)
    logged = scalars("run")
    assert logged["update/sampler_gap"][0] < 1e-5 < 0.05 < logged["update/sampler_gap"][2]
    assert logged["update/importance_ratio"][2] == pytest.approx(math.fsum(seen[2]) / len(seen[2]))
    assert logged["update/clip_share"][2] == 0  # the lag is not taken for this update's own move


def test_a_resumed_run_trains_every_step_once(fit, monkeypatch):
    flags = [*ahead(2), "--trainer.callbacks+=arenas.Sabotage", "--trainer.val_check_interval=2"]
    fit("turn", *ahead(0), steps=6)
    monkeypatch.setattr(arenas.Sabotage, "action", lambda: os.kill(os.getpid(), signal.SIGTERM))
    fit("run", *flags, steps=6, status=128 + signal.SIGTERM)
    monkeypatch.setattr(arenas.Sabotage, "action", None)
    fit("run", *flags, steps=6)
    assert deals("run") == deals("turn") and len(deals("run")) == 6 * SIZE
    assert {int(one["step"]) for one in state("run")["optimizer"].values()} == {6}
    assert all(0 <= lag <= 2 for lag in lags("run"))


@pytest.mark.parametrize("name", ["small/league", "small/questa", "small/exploiter"])
def test_plugins_that_play_the_agent_or_draw_again_work_beside_training(mage, name):
    run = ["--trainer.default_root_dir=run", "--trainer.max_steps=4", "--run.rollouts_every=1"]
    often = ["--data.population.every=2"] if name == "small/league" else []
    mage("fit", f"--config={name}", *run, *often, *ahead(1))
    assert state("run")["step"] == 4 and set(lags("run")) <= {0, 1}


@pytest.mark.parametrize("lag", [0, 2])
def test_a_step_whose_sampler_is_lost_is_played_again(fit, monkeypatch, lag):
    fit("whole", *ahead(0), steps=4)
    poll, lost = Local.poll, []

    def losing(sampler):
        if not lost and Path("run/rollouts").exists():
            lost.append(True)
            raise SamplerLost("it fell over")
        return poll(sampler)

    monkeypatch.setattr(Local, "poll", losing)
    fit("run", *ahead(lag), steps=4)
    assert lost and deals("run") == deals("whole")
    assert lag or read_rollouts("run") == read_rollouts("whole")


def test_a_sampler_that_is_always_lost_ends_the_run(fit, monkeypatch):
    def losing(sampler):
        raise SamplerLost("it fell over")

    monkeypatch.setattr(Local, "poll", losing)
    assert "lost 4 times in a row: it fell over" in fit("run", status=1).err


def test_ranks_sample_beside_training_and_agree(fit):
    flags = ["--config=kuhn_tiny", "--trainer.max_steps=4", "--trainer.val_check_interval=2"]
    flags += [*ahead(2), "--trainer.devices=2", "--trainer.accelerator=cpu"]
    flags += ["--trainer.callbacks+=ranks.Witness"]
    names = "ddp", "fsdp"
    jobs = [
        ["fit", *flags, f"--trainer.strategy={n}", f"--trainer.default_root_dir={n}"] for n in names
    ]
    launch(jobs, nodes=1, devices=2)
    fit("turn", *ahead(0), steps=4)
    for name in names:
        assert deals(name) == deals("turn") and 0 < max(lags(name)) <= 2
        first, second = (json.loads(Path(name, f"rank_{n}.json").read_text()) for n in (0, 1))
        assert first["validation"] == second["validation"]
