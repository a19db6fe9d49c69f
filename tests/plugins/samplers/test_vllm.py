"""Training through a vLLM server.

The server here is a stand-in. To test a real one too, start it on SmolLM2-135M-Instruct as
docs/guides/samplers.md shows, and set MAGE_TEST_VLLM_URL.
"""

import os
from pathlib import Path

import pytest
from helpers import read_rollouts
from models import save_model
from runs import free_port, launch, scalars
from servers import LikeVLLM, error, serving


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
        "set model.policy.lora"
        in fit("run", *flags(absent, model), "--model.policy.lora=null", status=2).err
    )
    assert (
        "no connection"
        in fit("run", *flags(absent, model), "--model.sampler.retries=0", status=1).err
    )
    assert "model.sampler.url is required" in fit("run", "--model.sampler=vllm", status=2).err
    assert not Path("run").exists()
    with serving(
        lambda path, *_: (200, {}) if "models" in path else error(404, "Not Found")
    ) as url:
        assert "VLLM_ALLOW_RUNTIME_LORA_UPDATING" in fit("run", *flags(url, model), status=2).err


@pytest.mark.skipif("MAGE_TEST_VLLM_URL" not in os.environ, reason="needs MAGE_TEST_VLLM_URL")
def test_a_real_server(fit):
    fit("run", *flags(os.environ["MAGE_TEST_VLLM_URL"], "HuggingFaceTB/SmolLM2-135M-Instruct"))
    assert_sampled_from_the_newest_adapter("run", 0.05)
