"""A run's folder, and what `fit`, `validate` and `test` put in it."""

import json
import math
from collections import Counter, defaultdict
from pathlib import Path

import lightning
import pytest
import torch
import toys
from helpers import CHOICE, read_rollouts
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from models import save_model
from runs import events, scalars, weights

from mage_pl import (
    Environment,
    MageData,
    MageModule,
    PanelSettings,
    PolicySettings,
    Population,
    RolloutSettings,
    RunFolder,
    plugin,
)
from mage_pl.model import hardware
from mage_pl.training import batch, ppo


def test_the_folder_is_as_the_interface_has_it(mage, fit):
    assert "step 2/2  reward " in fit("run").out
    assert {"config.yaml", "last.ckpt", "best.ckpt", "rollouts"} <= {
        p.name for p in Path("run").iterdir()
    }
    for name in ("last", "best"):
        saved = torch.load(f"run/{name}.ckpt", weights_only=True)
        assert saved["global_step"] == 2 and saved["state_dict"]
    lines = read_rollouts("run")
    assert Counter((line["step"], line["group"]) for line in lines) == {
        (s, g): 8 for s in (0, 1) for g in range(8)
    }
    assert (
        len({(line["step"], line["group"], line["opponent"], line["seat"]) for line in lines}) == 16
    )
    assert {line["version"] for line in lines} == {1}
    assert {turn["reward"] for line in lines for turn in line["turns"]} == {-10, -5, 0, 5, 10}

    out = mage("test", "--config", "run/config.yaml").out
    result = json.loads(Path("run/test.json").read_text())
    panel = result["panels"]["in_domain"]
    assert (result["version"], result["step"], len(panel["episodes"]), len(panel["no_memory"])) == (
        1,
        2,
        3,
        3,
    )
    assert set(panel["episodes"][2]) == {"reward", "success", "pass_at_k", "pass_at_k_interval"}
    assert panel["ceilings"]["no_memory"] == pytest.approx((0.0833 + 0.1667) / 2, abs=1e-4)
    assert f"{panel['episodes'][2]['reward']['mean']:.3f}" in out and "No memory" in out


def test_the_default_folder_is_a_new_one_under_checkpoints(mage):
    for _ in range(2):
        mage(
            "fit",
            "--config",
            "kuhn_tiny",
            "--trainer.max_steps",
            1,
            "--trainer.limit_val_batches",
            0,
        )
    assert len(list(Path("checkpoints").glob("kuhn_tiny-*/best.ckpt"))) == 2


def test_the_saved_config_repeats_the_run_and_another_seed_does_not(mage, fit):
    fit("run", "--seed_everything", 5)
    mage("fit", "--config", "run/config.yaml", "--trainer.default_root_dir", "again")
    fit("other", "--seed_everything", 6)
    assert read_rollouts("run") == read_rollouts("again") != read_rollouts("other")
    torch.testing.assert_close(weights("run"), weights("again"), atol=0, rtol=0)


def test_credit_in_the_rollouts_is_what_was_trained_on(fit, monkeypatch):
    trained, loss = [], ppo.policy_loss

    def spy(tokens, *args):
        trained.extend(tokens.advantage.tolist())
        return loss(tokens, *args)

    monkeypatch.setattr(ppo, "policy_loss", spy)
    fit("run")
    groups = defaultdict(list)
    for line in read_rollouts("run"):
        turns = line["turns"]
        rewards = [0] + [sum(t["reward"] for t in turns if t["episode"] == n) for n in range(3)]
        value, episode = 0.0, None
        for turn in reversed(turns):  # the published code's walk, written out again
            score = rewards[turn["episode"] + 1] - rewards[turn["episode"]]
            if turn["kind"] == "act":
                value = score + 0.6 * value if turn["episode"] != episode else 0.95 * value
                episode = turn["episode"]
            assert (turn["score"], turn["penalty"]) == (score if turn["kind"] == "act" else 0, 0)
            assert turn["return"] == pytest.approx(value)
        groups[line["step"], line["group"]] += turns
    for turns in groups.values():
        for turn in turns:
            peers = [other["return"] for other in turns if other["anchor"] == turn["anchor"]]
            by_score = turn["score"] - sum(other["score"] for other in turns) / len(turns)
            assert turn["advantage"] == pytest.approx(
                by_score + turn["return"] - sum(peers) / len(peers)
            )
    saved = [turn["advantage"] for turns in groups.values() for turn in turns]
    assert sorted(trained) == pytest.approx(sorted(saved), abs=1e-5)  # one free token a turn


def test_tensorboard_shows_what_was_played(fit):
    fit(
        "run",
        "--model.loss.kl",
        0.1,
        "--model.warm_start.steps",
        2,
        "--model.optimizer.epochs",
        3,
        "--model.optimizer.lr",
        0.01,
    )
    logged = scalars("run")
    by_episode = [
        f"{m}{v}/episode_3"
        for m in ("reward", "success", "pass_at_k")
        for v in ("", "_vs_intermediate")
    ]
    updates = [
        f"update/{name}" for name in ("entropy", "kl", "clip_share", "grad_norm", "sampler_gap")
    ]
    others = [
        "replies/invalid",
        "replies/cut",
        "prompts/memory_cut",
        "groups/no_signal",
        "speed/tokens_per_s",
    ]
    for tag in [
        *by_episode,
        *updates,
        *others,
        "time/rollout",
        "time/credit",
        "time/update",
        "warm_start/loss",
    ]:
        assert list(logged[tag]) == [0, 1], tag
    assert all(logged[tag][1] > 0 for tag in updates[:4])
    assert list(logged["val_reward/episode_3"]) == [2]
    lines = [
        line
        for line in read_rollouts("run")
        if line["step"] == 1 and line["opponent"] == "intermediate"
    ]
    chips = sum(t["reward"] for line in lines for t in line["turns"] if t["episode"] == 2) / 5
    assert logged["reward_vs_intermediate/episode_3"][1] == pytest.approx(chips / len(lines))
    passed = sum(any(line["successes"]) for line in lines) / len(lines)
    assert logged["pass_at_k_vs_intermediate/episode_3"][1] == pytest.approx(passed)
    text = events("run").Tensors("transcript/text_summary")[0].tensor_proto.string_val[0].decode()
    assert "Your card" in text and "&lt;|reply|&gt;" in text


def test_an_iteration_is_one_step_however_many_updates_it_has(fit):
    fit(
        "run",
        "--model.optimizer.minibatch_turns",
        200,
        "--model.optimizer.epochs",
        2,
        "--model.rollout.stop_on_success",
        "true",
    )
    saved, turns = torch.load("run/last.ckpt", weights_only=True), Counter()
    for line in read_rollouts("run"):
        turns[line["step"]] += len(line["turns"])
    assert saved["global_step"] == 2
    assert saved["optimizer_states"][0]["state"][0]["step"] == sum(
        2 * math.ceil(n / 200) for n in turns.values()
    )


def test_dropout_is_off_and_the_sampler_has_the_newest_adapter(fit):
    model = ["--model.policy.name", save_model("model", "gpt2"), "--model.policy.lora.rank", 4]
    fit(
        "run",
        *model,
        "--model.optimizer.lr",
        0.01,
        "--model.loss.kl",
        0.01,
        "--trainer.val_check_interval",
        1,
        steps=3,
    )
    logged = scalars("run")
    assert max(logged["update/sampler_gap"].values()) < 1e-4
    assert logged["update/kl"][2] > 1e-2  # the adapter did move
    assert all("lora_" in name for name in weights("run"))


def test_best_is_the_checkpoint_that_validated_best(fit):
    fit(
        "run",
        "--trainer.val_check_interval",
        1,
        "--data.validation",
        "{top_p: 1, temperature: 1}",
        steps=5,
    )
    rewards = scalars("run")["val_reward/last_episode"]
    assert list(rewards) == [1, 2, 3, 4, 5] and len(set(rewards.values())) > 1
    best = torch.load("run/best.ckpt", weights_only=True)["global_step"]
    assert best == max(rewards, key=lambda step: (rewards[step], step))


def test_the_validation_panel_is_fixed_and_apart_from_training_and_test():
    def tasks(seed):
        lightning.seed_everything(seed)
        data = MageData(toys.Doors())
        loaders = data.val_dataloader(), data.test_dataloader()
        source = data.task_source(seed)
        return [t for step in range(50) for t in source.batch(step)], *(
            next(iter(x)).tasks for x in loaders
        )

    (train, validation, test), (other_train, *panels) = tasks(1), tasks(2)
    assert train != other_train and [validation, test] == panels
    assert len({task.seed for task in train + validation + test}) == 50 * 16 + 128 + 128
    assert [{task.split for task in part} for part in (train, validation, test)] == [
        {"train"},
        {"validation"},
        {"test"},
    ]


def test_validate_reports_what_fit_measured_and_test_needs_no_checkpoint(mage, fit):
    fit("run")
    during = scalars("run")["val_reward/episode_3"][2]
    assert f"3 {during:.3f} " in " ".join(
        mage("validate", "--ckpt_path", "run/last.ckpt").out.split()
    )
    assert (
        "untrained"
        in mage("test", "--config", "kuhn_tiny", "--trainer.default_root_dir", "base").out
    )
    assert json.loads(Path("base/test.json").read_text())["step"] == 0


def test_a_run_on_a_local_model_is_tested_from_anywhere(mage, fit, monkeypatch):
    fit("run", "--model.policy.name", save_model("model"), "--data.groups=2", steps=1)
    monkeypatch.chdir("run")
    assert "Headroom closed" in mage("test", "--ckpt_path", "last.ckpt").out


def test_checkpoints_can_be_switched_off(fit):
    fit("run", "--trainer.enable_checkpointing=false", steps=1)
    assert read_rollouts("run") and not list(Path().rglob("*.ckpt"))


def test_only_the_newest_rollouts_are_kept(fit):
    fit("run", "--run.rollouts_every", 2, "--run.keep_rollouts", 2, steps=7)
    assert {line["step"] for line in read_rollouts("run")} == {4, 6}


@pytest.mark.parametrize("fault", ["loss", "weights"])
def test_a_non_finite_loss_stops_the_run_and_leaves_the_last_good_checkpoint(
    fit, monkeypatch, fault
):
    fit("good")
    loss = ppo.policy_loss

    def poisoned(tokens, old, reference, settings, step, weights):
        terms = loss(tokens, old, reference, settings, step, weights)
        return terms | {"loss": terms["loss"] * (math.nan if step == 2 else 1)}

    if fault == "loss":
        monkeypatch.setattr(ppo, "policy_loss", poisoned)
    lr = "[[1, 1e-3], [2, 1e30]]" if fault == "weights" else 1e-3
    err = fit("run", "--model.optimizer.lr", lr, steps=5, status=1).err
    assert f"the {fault}" in err and "not finite" in err and "run/last.ckpt" in err
    torch.testing.assert_close(weights("run"), weights("good"), atol=0, rtol=0)


def test_failed_episodes_are_counted_and_not_trained_on(fit, install):
    install(toys.ENTRY_POINTS)
    fit(
        "run", "--data.env", "flaky", "--data.population", "null", "--model.memory", "none", steps=1
    )
    logged = scalars("run")
    assert logged["groups/failed_members"][0] == 64 - len(read_rollouts("run")) > 0
    assert logged["groups/no_signal"][0] == 1
    assert logged["success/episode_3"][0] == len(read_rollouts("run")) / 64


@pytest.mark.parametrize(
    ("feature", "precision"),
    [("avx2", "32-true"), ("avx512_bf16", "bf16-mixed"), ("amx_bf16", "bf16-mixed")],
)
def test_the_hardware_chooses_the_precision(fit, monkeypatch, feature, precision):
    seen, score = set(), batch.MicroBatch.score
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {feature: True})
    monkeypatch.setattr(
        batch.MicroBatch, "score", lambda b, p, t: seen.add(p.dtype) or score(b, p, t)
    )
    fit("run", "--trainer.precision", "null", "--trainer.accelerator", "cpu", steps=1)
    assert seen == {hardware.dtype(precision)}


def test_a_plain_trainer_trains_and_tests():
    model = MageModule(
        PolicySettings(name="scratch"), RolloutSettings(action=CHOICE, reflection=CHOICE)
    )
    few = PanelSettings(tasks=4)
    opponents = [{"name": "anyone", "player": "random"}]
    pool = plugin(Population, "pool", opponents=opponents)
    data = MageData(
        plugin(Environment, "tictactoe"), pool, groups=2, group_size=2, validation=few, test=few
    )
    trainer = lightning.Trainer(
        max_steps=2, devices=1, default_root_dir="run", callbacks=[RunFolder()]
    )
    trainer.fit(model, datamodule=data)
    trainer.test(model, datamodule=data, ckpt_path="run/last.ckpt", verbose=False)
    assert json.loads(Path("run/test.json").read_text())["panels"] == model.results
    assert model.results["in_domain"]["meta_episodes"] == 4


def test_other_lightning_loggers_and_callbacks_work_unchanged():
    model = MageModule(
        PolicySettings(name="scratch"), RolloutSettings(action=CHOICE, reflection=CHOICE)
    )
    data = MageData(toys.Doors(), groups=1, group_size=2, validation=PanelSettings(tasks=2))
    monitor = "val_reward/last_episode"
    saver = ModelCheckpoint("saved", monitor=monitor, mode="max")
    stopper = EarlyStopping(monitor, min_delta=100, patience=1, mode="max")
    trainer = lightning.Trainer(
        max_steps=9,
        devices=1,
        val_check_interval=2,
        log_every_n_steps=1,
        logger=CSVLogger("logs"),
        callbacks=[saver, stopper, LearningRateMonitor()],
    )
    trainer.fit(model, datamodule=data)
    assert trainer.global_step == 4 and Path(saver.best_model_path).exists()
    assert "reward/episode_3" in next(Path("logs").rglob("metrics.csv")).read_text()


def test_a_figure_that_has_ended_is_plotted_no_longer(fit, install):
    install(toys.ENTRY_POINTS)
    opponents = "[{name: a, player: random}, {name: b, player: random}]"
    fit("run", f"--data.population={{name: rotating, opponents: {opponents}}}", steps=3)
    assert list(scalars("run")["reward_vs_a/episode_1"]) == [0, 2]


def test_a_run_starts_from_the_checkpoint_of_one_with_another_plugin(fit):
    pool = "{name: %s, opponents: [{name: a, player: random}]}"
    fit("first", "--data.population", pool % "league", steps=1)
    fit("second", "--data.population", pool % "prioritized", "--ckpt_path=first", steps=2)
    assert "population/gap/a" in scalars("second")


def test_mixed_groups_draw_from_a_stages_opponents(fit):
    opponents = "[{name: a, player: random}, {name: b, player: random}]"
    stages = f"{{name: difficulty, stages: [{{population: {{opponents: {opponents}}}}}]}}"
    fit("run", "--data.curriculum", stages, "--data.mix_opponents=true", "--data.groups=1", steps=1)
    assert {line["opponent"] for line in read_rollouts("run")} == {"a", "b"}
