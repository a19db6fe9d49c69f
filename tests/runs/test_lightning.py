"""What users of Lightning are used to, from a script and from the command."""

import os
import re
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import lightning
import pytest
import torch
import toys
from helpers import CHOICE
from lightning.pytorch.callbacks import EMAWeightAveraging, LambdaCallback, ModelCheckpoint
from runs import state, weights

import mage_pl as mage
from mage_pl.runs import signals
from mage_pl.training.update import Updater

SMALL = "--data.groups=2", "--data.group_size=2", "--data.validation.tasks=2"
FEW = mage.PanelSettings(tasks=2)


def script(steps, *callbacks, folder="run", env=None, **settings):
    lightning.seed_everything(0, verbose=False)
    rollout = mage.RolloutSettings(episodes=2, action=CHOICE, reflection=CHOICE)
    settings = {"optimizer": mage.OptimizerSettings(lr=0.01), **settings}
    model = mage.MageModule(mage.PolicySettings(name="scratch"), rollout, **settings)
    data = mage.MageData(env or toys.Doors(), groups=2, group_size=4, validation=FEW, test=FEW)
    trainer = lightning.Trainer(
        max_steps=steps,
        default_root_dir=folder,
        callbacks=[mage.RunFolder(), *callbacks],
        accelerator="cpu",
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    return trainer, model, data


def train(steps, *callbacks, ckpt_path=None, **options):
    trainer, model, data = script(steps, *callbacks, **options)
    trainer.fit(model, datamodule=data, ckpt_path=ckpt_path)
    return trainer, model, data


def assert_holds(model, saved):
    torch.testing.assert_close(
        {key: model.state_dict()[key] for key in saved}, saved, atol=0, rtol=0
    )


def test_a_script_resumes_from_last_tests_best_and_replaces_no_run():
    train(3, folder="whole")
    train(2, ckpt_path="last")  # as in Lightning, there need be none yet
    for start in (None, "whole/last.ckpt", "best"):
        with pytest.raises(mage.ConfigError, match='ckpt_path="last"'):
            train(4, ckpt_path=start)
    trainer, model, data = train(3, ckpt_path="last")
    assert_holds(model, weights("whole"))
    trainer.fit_loop.epoch_loop.max_steps = 4  # the trainer that made the run may go on
    trainer.should_stop = False
    trainer.fit(model, datamodule=data)
    assert state("run")["step"] == 4
    trainer, model, data = script(1)
    trainer.test(model, datamodule=data, ckpt_path="best", verbose=False)
    assert_holds(model, weights("run", "best"))


def test_load_from_checkpoint_gives_the_weights_and_the_settings(fit):
    fit("command", *SMALL, steps=1)
    model = mage.MageModule.load_from_checkpoint("command/last.ckpt", memory="both")
    assert_holds(model, weights("command"))
    assert (type(model.config.memory).__name__, model.config.loss.entropy) == ("Both", 0.1)

    objective = mage.plugin(mage.Objective, "differential", gamma_step=0.5, discount="episode")
    _, _, data = train(1, objective=objective)
    model = mage.MageModule.load_from_checkpoint("run/last.ckpt")
    assert (model.config.objective, model.config.rollout.episodes) == (objective, 2)
    trainer = lightning.Trainer(precision="bf16-mixed", accelerator="cpu", logger=False)
    trainer.validate(model, datamodule=data, verbose=False)
    assert model.policy.dtype == torch.bfloat16
    assert_holds(model, weights("run"))


@pytest.mark.filterwarnings("ignore:You're using the WeightAveraging")
def test_weight_averaging_saves_the_average_and_resumes():
    train(3, folder="plain")
    train(3, EMAWeightAveraging(decay=0.5), folder="whole")
    saved = torch.load("whole/last.ckpt")
    torch.testing.assert_close(saved["current_model_state"], weights("plain"), atol=0, rtol=0)
    assert saved["state_dict"].keys() == weights("plain").keys()
    assert any(not torch.equal(v, weights("plain")[k]) for k, v in saved["state_dict"].items())
    train(2, EMAWeightAveraging(decay=0.5))
    train(3, EMAWeightAveraging(decay=0.5), ckpt_path="last")
    torch.testing.assert_close(weights("run"), weights("whole"), atol=0, rtol=0)


STOPPER = """{class_path: EarlyStopping,
    init_args: {monitor: val_reward/last_episode, patience: 1, min_delta: 99}}"""


@pytest.mark.parametrize(
    ("flag", "named"),
    [
        ("--trainer.max_time={seconds: 0}", "max_time"),
        (f"--trainer.callbacks=[{STOPPER}]", "EarlyStopping"),
    ],
)
def test_a_stop_before_the_last_step_says_why(fit, caplog, flag, named):
    fit("run", *SMALL, flag, "--trainer.val_check_interval=1", steps=9)
    assert re.search(rf"Stopped at step [0-8] by \S*{named}", caplog.text)


def test_a_trial_leaves_the_folder_free_and_the_profiler_reports(fit, caplog):
    fit("run", "--trainer.fast_dev_run=true", *SMALL)
    assert not [path for path in Path().rglob("*") if path.is_file()]
    lightning.pytorch._logger.addHandler(caplog.handler)
    try:
        fit("run", *SMALL, "--data.groups=3", "--trainer.profiler=simple", steps=1)
    finally:
        lightning.pytorch._logger.removeHandler(caplog.handler)
    assert "run_training_batch" in caplog.text


@dataclass
class Hangs(toys.Doors):
    """Once it `hangs`, it has the run signalled and never returns."""

    hangs: bool = False

    def play(self, task, start, luck):
        if self.hangs:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(600)
        return (yield from super().play(task, start, luck))


def test_sigterm_ends_a_hung_environment_and_saves_the_steps_before(monkeypatch):
    monkeypatch.setattr(signals, "GRACE_SECONDS", 0.05)
    env = Hangs()
    arm = LambdaCallback(
        on_train_batch_start=lambda trainer, *_: setattr(env, "hangs", trainer.global_step == 2)
    )
    with pytest.raises(SystemExit, match="143"):
        train(3, arm, env=env)
    assert state("run")["step"] == 2
    train(3, env=Hangs(), ckpt_path="last")
    train(3, env=Hangs(), folder="whole")
    torch.testing.assert_close(weights("run"), weights("whole"), atol=0, rtol=0)


def test_a_warm_start_stops_at_once_goes_on_and_can_stand_alone(fit, monkeypatch):
    flags = *SMALL, "--model.warm_start={steps: 3, tasks: 2}"
    fit("whole", *flags, steps=1)
    update = Updater.update
    with monkeypatch.context() as patch:
        patch.setattr(
            Updater, "update", lambda *args: os.kill(os.getpid(), signal.SIGTERM) or update(*args)
        )
        assert "warm start 2/3" not in fit("run", *flags, steps=1, status=143).out
    out = fit("run", *flags, steps=0).out
    assert "warm start 1/3" not in out and "warm start 3/3" in out and state("run")["step"] == 0
    assert "warm start" not in fit("run", *flags, steps=1).out
    torch.testing.assert_close(state("run"), state("whole"), atol=0, rtol=0)


def test_a_long_warm_start_that_stands_alone_saves_its_last_update(fit, monkeypatch):
    flags = *SMALL, "--model.warm_start={steps: 3, tasks: 2}"
    fit("quick", *flags, steps=0)
    update, limits = Updater.update, iter([-1, 1000, 1000])

    def with_one_checkpoint_due(*args):
        monkeypatch.setattr("mage_pl.runs.run_folder._WARM_START_SECONDS", next(limits))
        return update(*args)

    monkeypatch.setattr(Updater, "update", with_one_checkpoint_due)
    fit("long", *flags, steps=0)
    torch.testing.assert_close(state("long"), state("quick"), atol=0, rtol=0)


def test_a_warm_starts_rate_follows_its_schedule(fit):
    fit("one", *SMALL, "--model.warm_start={steps: 1, tasks: 2, lr: 0.01}", steps=0)
    fit("two", *SMALL, "--model.warm_start={steps: 2, tasks: 2, lr: [[0, 0.01], [1, 0]]}", steps=0)
    torch.testing.assert_close(state("two"), state("one"), atol=0, rtol=0)


def test_rows_and_rewards_from_python_train_and_other_rows_are_refused():
    def short(completions, **columns):
        return [-len(text) for text in completions]

    def fit(count):
        rows = [{"prompt": f"Say {n}."} for n in range(count)]
        trainer, _, data = script(
            1, env=mage.plugin(mage.Environment, "dataset", rows=rows, rewards=[short])
        )
        rollout = mage.RolloutSettings(episodes=1, action=mage.ReplySettings(max_tokens=2))
        model = mage.MageModule(mage.PolicySettings(name="scratch"), rollout)
        trainer.fit(model, datamodule=data, ckpt_path="last")

    fit(20)
    with pytest.raises(mage.ConfigError, match="`rows` differs"):
        fit(21)


def raising(error):
    def fail(*args, **kwargs):
        raise error

    return fail


@pytest.mark.parametrize(
    ("target", "name", "stand_in", "status", "said"),
    [
        (Updater, "update", raising(MemoryError()), 1, "out of memory"),
        (Updater, "update", lambda *_: torch.empty(2**60, dtype=torch.uint8), 1, "out of memory"),
        (mage.MageModule, "prepare", raising(KeyboardInterrupt()), 130, "interrupted"),
        (mage.MageModule, "load_policy", raising(KeyboardInterrupt()), 130, "interrupted"),
        (
            toys.Alternate,
            "choose",
            lambda *_: "a task",
            1,
            "the curriculum or the population failed",
        ),
        (toys.Alternate, "metrics", lambda _: {"a": None}, 1, "the curriculum's `metrics` failed"),
        (toys.Alternate, "check", raising(SystemExit(0)), 1, "SystemExit"),
        (toys.Alternate, "state_dict", raising(SystemExit(0)), 1, "SystemExit"),
    ],
)
def test_a_failure_is_one_message(fit, install, monkeypatch, target, name, stand_in, status, said):
    install(toys.ENTRY_POINTS)
    monkeypatch.setattr(target, name, stand_in)
    try:
        assert said in fit("run", *SMALL, "--data.curriculum=alternate", status=status).err
    finally:  # Lightning leaves it ignored
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.mark.parametrize("key", ["groups", "group_size"])
def test_a_batch_has_a_limit(fit, key):
    assert f"{key} must be from" in fit("run", f"--data.{key}={10**12}", status=2).err


def test_the_private_names_of_lightning_that_we_use_exist():
    assert hasattr(mage.MageModule(), "_trainer")
    assert hasattr(ModelCheckpoint, "_find_last_checkpoints")
    for name in ("_parse_ckpt_path", "_run_subcommand", "_parser"):
        assert hasattr(lightning.pytorch.cli.LightningCLI, name)
