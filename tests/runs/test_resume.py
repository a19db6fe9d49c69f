"""Resuming, signals, kills, and checkpoints that cannot be used."""

import os
import random
import signal
import time
from collections import deque
from pathlib import Path

import arenas
import pytest
import ranks
import torch
import toys
from forks import forks
from helpers import read_rollouts
from models import save_model
from runs import PATIENCE, scalars, state, weights

from mage_pl.files import atomic
from mage_pl.runs import resume

EVERYTHING = {
    "--data.curriculum": "alternate",
    "--data.population.name": "rotating",
    "--data.population.opponents": "[{name: a, player: random}, {name: b, player: random}]",
    "--model.warm_start.steps": 2,
    "--model.optimizer.lr": "[[0, 1e-3], [6, 1e-2]]",
    "--model.optimizer.minibatch_turns": 75,
    "--model.loss.entropy": "[[0, 0.5], [6, 0]]",
    "--model.loss.kl": 0.1,
    "--trainer.val_check_interval": 2,
    "--data.groups": 4,
    "--data.group_size": 4,
}


def assert_same_run(folder, other):
    torch.testing.assert_close(state(folder), state(other), atol=0, rtol=0)
    assert read_rollouts(folder) == read_rollouts(other)


@pytest.mark.parametrize("lora", ["null", "{rank: 4}"])
def test_six_steps_equal_three_and_three(fit, install, lora):
    install(toys.ENTRY_POINTS)
    flags = [*(part for pair in EVERYTHING.items() for part in pair), "--model.policy.lora", lora]
    fit("whole", *flags, steps=6)
    fit("halves", *flags, steps=3)
    out = fit("halves", *flags, steps=6).out
    assert "Resuming" in out and "warm start" not in out
    assert_same_run("halves", "whole")
    assert state("whole")["plugins"]["population"]["steps"] == 6
    assert scalars("halves")["update/loss"] == scalars("whole")["update/loss"]
    assert list(scalars("halves")["val_reward/last_episode"]) == [2, 3, 4, 6]
    fit("halves", *flags, steps=6)  # a finished run stays as it is
    assert_same_run("halves", "whole")


def test_another_config_is_refused_with_the_keys_that_differ(fit):
    fit("run")
    before = {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}
    err = fit("run", "--data.groups", 4, "--seed_everything", 1, steps=3, status=2).err
    assert (
        "data.groups: 8 -> 4" in err and "seed_everything: 0 -> 1" in err and "max_steps" not in err
    )
    assert "already at step 2" in fit("run", steps=1, status=2).err
    assert "holds a run" in fit("run", "--ckpt_path", "run/best.ckpt", steps=3, status=2).err
    assert before == {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}


def test_a_folder_stays_claimed_without_last_ckpt_but_not_by_a_run_that_stored_nothing(
    fit, install
):
    fit("run")
    Path("run/last.ckpt").unlink()
    assert "data.groups: 8 -> 4" in fit("run", "--data.groups", 4, status=2).err
    install(toys.ENTRY_POINTS)
    fit("failed", "--data.env={name: flaky, share: 1}", "--model.memory=none", status=1)
    fit("failed")


def test_a_moved_runs_config_tests_that_run(mage, fit):
    fit("run")
    Path("run").rename("moved")
    mage("test", "--config", "moved/config.yaml")
    assert '"step": 2' in Path("moved/test.json").read_text() and not Path("run").exists()


def test_plugin_state_that_would_spoil_a_checkpoint_is_refused(fit, install, monkeypatch):
    install(toys.ENTRY_POINTS)
    monkeypatch.setattr(toys.Alternate, "state_dict", lambda self: {"recent": deque([1])})
    assert "the curriculum's state_dict" in fit("run", "--data.curriculum=alternate", status=2).err
    assert not Path("run/last.ckpt").exists()


def test_a_users_own_config_file_is_never_overwritten(fit):
    Path("config.yaml").write_text("# mine\n")
    assert "would overwrite" in fit(".", status=2).err
    assert "is not a folder" in fit("config.yaml/run", status=2).err
    assert Path("config.yaml").read_text() == "# mine\n"


def test_a_second_fit_on_a_folder_in_use_is_refused(fit):
    with resume.locked(Path("run")):
        assert "in use" in fit("run", status=2).err
    fit("run")


def test_a_flag_beats_a_value_stored_in_the_checkpoint(mage, fit):
    fit("run", "--model.rollout.episodes", 2)
    assert "episodes: 2" in mage("test", "--ckpt_path", "run/last.ckpt", "--print_config").out
    assert (
        "\n       4 "
        in mage("test", "--ckpt_path", "run/last.ckpt", "--model.rollout.episodes", 4).out
    )
    go_on = [
        "--trainer.default_root_dir",
        "on",
        "--trainer.max_steps",
        3,
        "--model.optimizer.lr",
        0,
    ]
    mage("fit", "--ckpt_path", "run/last.ckpt", *go_on)
    assert state("on")["step"] == 3 and Path("on/best.ckpt").exists()
    torch.testing.assert_close(weights("on"), weights("run"), atol=0, rtol=0)
    again = mage("fit", "--ckpt_path", "run/last.ckpt", *go_on, "--trainer.max_steps", 4)
    assert "on/last.ckpt" in again.out and "step 3/" not in again.out


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_a_truncated_foreign_or_newer_checkpoint_gets_a_clear_error(mage, fit):
    fit("run")
    whole, saved = (
        Path("run/last.ckpt").read_bytes(),
        torch.load("run/last.ckpt", weights_only=True),
    )
    Path("cut.ckpt").write_bytes(whole[: len(whole) // 2])
    Path("empty.ckpt").touch()
    torch.save({"state_dict": {}}, "foreign.ckpt")
    torch.save(saved | {"extra": Touch()}, "code.ckpt")
    for name in ("cut", "empty", "foreign", "code"):
        for command in (["test", "--ckpt_path", f"{name}.ckpt"], ["export", f"{name}.ckpt", "out"]):
            assert f"{name}.ckpt is not a mage-pl checkpoint" in mage(*command, status=2).err
    assert not Path("ran").exists()
    saved["mage_pl"]["version"] = 99
    torch.save(saved, "run/last.ckpt")
    assert "needs a newer mage-pl" in fit("run", steps=3, status=2).err


def test_a_checkpoints_config_cannot_import_a_class_trust_code_or_name_a_server(mage, fit):
    fit("run")
    saved = torch.load("run/last.ckpt", weights_only=True)
    stored = saved["mage_pl"]["config"]
    stored["trainer"]["callbacks"] = [{"class_path": "no_such_module.Thing"}]
    stored["model"]["policy"]["trust_remote_code"] = True
    stored["model"]["sampler"] = {"name": "vllm", "url": "http://127.0.0.1:1/v1"}
    stored["model"]["policy"]["scratch"]["words"] = ["${oc.env:HOME}"]
    torch.save(saved, "run/last.ckpt")
    out = mage("test", "--ckpt_path", "run/last.ckpt", "--print_config").out
    assert "trust_remote_code: false" in out and "oc.env:HOME" in out
    assert "no_such_module" not in out and "vllm" not in out


def test_weights_that_do_not_fit_the_model_are_refused(mage, fit):
    fit("run", "--model.policy.name", save_model("one"), "--model.policy.lora.rank", 4)
    test = ["test", "--ckpt_path", "run"]
    assert "lora.alpha = 32.0, not 1.0" in mage(*test, "--model.policy.lora.alpha", 1, status=2).err
    other = *test, "--model.policy.name", save_model("two", "gpt2")
    assert "is not the one that was trained on" in mage(*other, status=2).err
    saved = torch.load("run/last.ckpt", weights_only=True)
    del saved["mage_pl"]["base"]  # as in version 1
    torch.save(saved, "run/last.ckpt")
    assert "does not fit" in mage(*other, status=2).err


SABOTAGED = ["--trainer.callbacks+=arenas.Sabotage", *arenas.SMALL]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_saves_the_step_in_hand_and_exits(fit, monkeypatch, number):
    flags = [*SABOTAGED, "--run.checkpoint_every", 100]
    fit("whole", *flags, steps=5)
    monkeypatch.setattr(arenas.Sabotage, "action", lambda: os.kill(os.getpid(), number))
    assert "saved at step 3" in fit("run", *flags, steps=5, status=128 + number).out
    assert state("run")["step"] == 3
    fit("run", *flags, steps=5)
    assert_same_run("run", "whole")


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
def test_under_slurm_sigusr1_requeues_the_job_once_a_whole_step_is_saved(fit, monkeypatch, number):
    Path("scontrol").write_text('#!/bin/sh\necho "$@" $(ls run/*.ckpt) >> asked\n')
    Path("scontrol").chmod(0o755)
    Path("asked").touch()
    os.environ.update(SLURM_JOB_ID="7", SLURM_JOB_NAME="mage", SLURM_NTASKS="1")
    os.environ.update(SLURM_PROCID="0", SLURM_LOCALID="0", SLURM_NODEID="0")
    os.environ["PATH"] = f"{Path.cwd()}:{os.environ['PATH']}"
    monkeypatch.setattr(arenas.Sabotage, "action", lambda: os.kill(os.getpid(), number))
    fit("run", *SABOTAGED, "--run.checkpoint_every", 100, steps=5, status=128 + number)
    assert state("run")["step"] == 3
    assert Path("asked").read_text() == "requeue 7 run/last.ckpt\n" * (number == signal.SIGUSR1)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_keeps_the_last_good_checkpoint(fit, monkeypatch):
    fit("whole", *SABOTAGED, steps=4)
    monkeypatch.setattr(
        arenas.Sabotage,
        "action",
        lambda: Path(f"run/.last.ckpt{atomic._PARTIAL}").symlink_to("/dev/full"),
    )
    assert "No space left on device" in fit("run", *SABOTAGED, steps=4, status=1).err
    assert state("run")["step"] == 2
    monkeypatch.setattr(arenas.Sabotage, "action", None)
    fit("run", *SABOTAGED, steps=4)
    assert_same_run("run", "whole")


def test_twenty_kills_at_random_moments_end_with_an_undisturbed_runs_weights():
    def start(folder):
        args = [
            "fit",
            "--config",
            "kuhn_tiny",
            "--trainer.default_root_dir",
            str(Path(folder).absolute()),
        ]
        args += [
            "--trainer.max_steps=30",
            "--data.groups=3",
            "--data.group_size=2",
            "--data.validation.tasks=4",
            "--model.warm_start.steps=2",
        ]
        ours, theirs = forks().Pipe()
        process = forks().Process(target=ranks.fit_and_report, args=(args, theirs))
        process.start()
        theirs.close()
        return process, ours

    def run_to_the_end(folder):
        process, _pipe = start(folder)
        process.join(PATIENCE)
        assert process.exitcode == 0

    run_to_the_end("whole")
    chance, step, torn = random.Random(0), 0, 0
    for kill in range(20):
        process, messages = start("run")
        assert messages.recv() == "started"
        for _ in range(chance.randrange(3)):
            assert messages.recv() == "writing"
        time.sleep(chance.uniform(0, 0.1) * (kill % 2))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        torn += any(Path("run").glob(".*.ckpt.*"))
        if Path("run/last.ckpt").exists():
            assert state("run")["step"] >= step
            step = state("run")["step"]
        assert len(read_rollouts("run")) in (6 * step, 6 * (step + 1))
    assert torn and step
    run_to_the_end("run")
    assert_same_run("run", "whole")
    torch.testing.assert_close(weights("run", "best"), weights("whole", "best"), atol=0, rtol=0)
    assert not list(Path("run").rglob(f"*{atomic._PARTIAL}"))
