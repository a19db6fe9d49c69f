"""Training through a stand-in for vLLM. `test_real_vllm.py` has the real one."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from helpers import read_rollouts
from models import load_policy, save_model
from runs import free_port, launch, scalars
from servers import LikeVLLM, error, serving
from transformers import AutoTokenizer

from mage_pl import RolloutSettings, Site
from mage_plugins.samplers.vllm.launch import Launch


def flags(url, model):
    return [
        *(
            f"--model.policy.name={model}",
            "--model.policy.lora.rank=4",
            "--model.optimizer.lr=3e-3",
        ),
        *("--model.sampler=vllm", f"--model.sampler.url={url}", "--model.loss.kl=0.01"),
        *(
            "--model.rollout.temperature=0.8",
            "--model.rollout.reflection={format: plain, max_tokens: 4}",
        ),
        *(
            "--data.groups=3",
            "--data.group_size=3",
            "--data.validation.tasks=2",
            "--model.rollout.episodes=2",
        ),
    ]


def assert_sampled_from_the_newest_adapter(folder, within):
    logged = scalars(folder)
    assert max(logged["update/sampler_gap"].values()) < within
    assert logged["update/kl"][1] > 10 * within**2  # a stale adapter would show in the gap
    actions = {
        t["response"] for line in read_rollouts(folder) for t in line["turns"] if t["kind"] == "act"
    }
    assert {"check", "bet"} <= actions <= {"check", "bet", "fold", "call"}


@pytest.mark.parametrize(
    "updates", [[], ["--model.optimizer.minibatch_turns=10", "--model.optimizer.epochs=2"]]
)
def test_each_adapter_is_loaded_before_it_is_sampled_from_and_then_removed(fit, updates):
    server = LikeVLLM(save_model("model"))
    with serving(server) as url:
        fit("run", *flags(url, server.folder), *updates)
    assert_sampled_from_the_newest_adapter("run", 1e-4)
    assert len(set(server.paths)) == 3  # two steps and a validation
    assert not server.adapters and not any(Path(path).exists() for path in server.paths)


def test_sharded_ranks_train_through_the_server():
    server = LikeVLLM(save_model("model"))
    with serving(server) as url:
        layout = ["--trainer.strategy=fsdp", "--trainer.devices=2", "--trainer.accelerator=cpu"]
        run = ["--config=kuhn_tiny", "--trainer.default_root_dir=run", "--trainer.max_steps=2"]
        launch([["fit", *run, *layout, *flags(url, server.folder)]], nodes=1, devices=2)
    assert_sampled_from_the_newest_adapter("run", 1e-4)


def test_a_gap_to_the_trainer_is_logged_and_weighed_and_is_not_taken_for_learning(fit):
    server = LikeVLLM(save_model("model"), skew=2.0)
    still = [
        "--model.optimizer.lr=0",
        "--model.optimizer.minibatch_turns=10",
        "--model.loss.importance_cap=1",
        "--model.sampler.tolerance=10",
    ]
    with serving(server) as url:
        fit("run", *flags(url, server.folder), *still, steps=1)
    logged = scalars("run")
    assert logged["update/sampler_gap"][0] > 0.1
    assert logged["update/importance_ratio"][0] < 0.95
    assert logged["update/clip_share"][0] == 0


def test_what_the_server_cannot_do_is_explained(fit):
    model = save_model("model")
    absent = f"http://127.0.0.1:{free_port()}/v1"
    assert (
        "no connection"
        in fit("run", *flags(absent, model), "--model.sampler.retries=0", status=1).err
    )
    assert not Path("run").exists()
    with serving(
        lambda path, *_: (200, {}) if "models" in path else error(404, "Not Found")
    ) as url:
        assert "VLLM_ALLOW_RUNTIME_LORA_UPDATING" in fit("run", *flags(url, model), status=2).err


def test_a_server_that_computes_otherwise_stops_the_run_before_a_step(fit):
    server = LikeVLLM(save_model("model"), skew=2.0)
    with serving(server) as url:
        assert "differs from the trainer" in fit("run", *flags(url, "model"), status=1).err
    assert not read_rollouts("run") and not server.adapters


def test_a_server_that_keeps_its_first_adapter_stops_the_run_within_any_tolerance(fit):
    class Stuck(LikeVLLM):
        def load_lora_adapter(self, body):
            return super().load_lora_adapter(body | {"lora_path": self.first(body["lora_path"])})

        def first(self, path):
            return "first" if Path("first").exists() else shutil.copytree(path, "first")

    with serving(Stuck(save_model("model"))) as url:
        said = fit("run", *flags(url, "model"), "--model.sampler.tolerance=10", status=1).err
    assert "answers exactly as before" in said


def test_servers_share_the_load_and_a_meta_episode_stays_on_one(fit):
    servers = LikeVLLM(save_model("model")), LikeVLLM("model")
    free = ["--model.rollout.action={format: plain, max_tokens: 2}", "--data.env.max_turns=1"]
    with serving(servers[0]) as first, serving(servers[1]) as second:
        urls = f"['{first}', '{second}']"
        fit("run", *flags(urls, "model"), *free, "--trainer.limit_val_batches=0", steps=1)
    words = AutoTokenizer.from_pretrained("model")
    heard = [{words.decode(body["prompt"]) for body in server.asked} for server in servers]
    homes = [
        [n for n in (0, 1) if {turn["prompt"] for turn in line["turns"]} <= heard[n]]
        for line in read_rollouts("run")
    ]
    assert homes == [[0], [1]] * 4 + [[0]]


def test_beside_training_an_adapter_stays_until_its_replies_are_done(fit):
    server = LikeVLLM(save_model("model"))
    with serving(server) as url:
        fit("run", *flags(url, "model"), "--model.rollout.max_staleness=2", steps=5)
    lags = scalars("run")["rollout/staleness"]
    assert len(lags) == 5 and 0 < max(lags.values()) <= 2
    assert not server.adapters


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ("python: nowhere", "there is no program nowhere"),
        ("placement: [0, 0]", "distinct devices"),
        ("placement: [0, 1, 2], devices_per_server: 2", "whole servers"),
        ("placement: [4096]", "there is no (core|GPU) 4096"),
        ("url: 'http://127.0.0.1:1/v1', placement: [1]", "drop `url`"),
        ("url: []", "lists no server"),
        ("transfer: direct", "`direct`"),
        ("flags: ['--host=0.0.0.0']", "cannot set --host"),
        ("memory_share: 1.5", "memory_share"),
    ],
)
def test_a_server_that_cannot_be_started_is_refused_before_the_model_loads(
    fit, monkeypatch, fields, said
):
    monkeypatch.setattr("mage_pl.model.loading.Source.load", None)
    python = "" if "python" in fields else f"python: {sys.executable}, "
    sampler = f"--model.sampler={{name: vllm, {python}{fields}}}"
    assert re.search(said, fit("run", sampler, status=2).err)


def test_a_server_that_fails_to_start_gives_its_cause_and_its_log(fit):
    Path("python").write_text("#!/bin/sh\necho 'ValueError: no such kernel'\nexit 1\n")
    Path("python").chmod(0o755)
    said = fit("run", "--model.sampler={name: vllm, python: ./python}", status=1).err
    assert "vLLM did not start (ValueError: no such kernel)" in said
    assert "no such kernel" in Path("run/vllm/rank0-0.log").read_text()


@pytest.mark.parametrize(
    ("fields", "staleness", "places", "sleeps"),
    [
        ({}, 0, [[1]], True),
        ({}, 2, [[1]], False),
        ({"placement": [2, 3]}, 0, [[2], [3]], False),
        ({"placement": [2, 3], "devices_per_server": 2}, 0, [[2, 3]], False),
    ],
)
def test_placement_decides_a_servers_gpus(monkeypatch, fields, staleness, places, sleeps):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    monkeypatch.setenv("LOCAL_RANK", "1")
    launch, policy = Launch(python=sys.executable, **fields), load_policy(save_model("model"))
    site = Site(RolloutSettings(max_staleness=staleness), device=1)
    assert launch.places(site, first_of_node=True) == places
    command = " ".join(launch.command(site, policy, Path("base"), places[0]))
    variables = launch.variables(site, Path("base"), places[0])
    assert ("--enable-sleep-mode" in command) == sleeps
    assert f"--tensor-parallel-size {len(places[0])}" in command
    assert variables["CUDA_VISIBLE_DEVICES"] == ",".join(str(4 + n) for n in places[0])
    assert "LOCAL_RANK" not in variables
