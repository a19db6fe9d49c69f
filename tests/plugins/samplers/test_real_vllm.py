"""Training through real vLLM servers, which `make vllm` installs."""

import json
import os
import subprocess
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import psutil
import pytest
import torch
from helpers import ROOT, read_rollouts
from models import load_policy, save_model
from runs import PATIENCE, finish, free_port, launch, read_until, scalars, started, state
from transformers import AutoConfig, AutoModelForImageTextToText

from mage_pl import Request, Site
from mage_pl.core.settings import ScratchSettings
from mage_pl.model import scratch
from mage_plugins.samplers.vllm.launch import Launch
from mage_plugins.samplers.vllm.sampler import VLLM

pytestmark = pytest.mark.vllm
SHAPE = {"hidden_size": 128, "intermediate_size": 128, "head_dim": 32, "initializer_range": 0.05}
TINY = [
    *("--model.policy.name=model", "--model.sampler=vllm", "--model.optimizer.lr=3e-3"),
    *("--model.rollout.reflection={format: plain, max_tokens: 4}", "--model.rollout.episodes=2"),
    *("--data.groups=3", "--data.group_size=3", "--data.validation.tasks=2"),
]
SMALL = ["--config=small/vllm", "--trainer.default_root_dir=run", "--trainer.max_steps=3"]
SMALL += ["--data.validation.tasks=2"]
TWO_RANKS = ["--trainer.devices=2", "--trainer.accelerator=cpu"]
NO_TORCHVISION = """
import sys, unittest.mock
for part in "", ".v2", ".v2.functional":
    sys.modules["torchvision.transforms" + part] = unittest.mock.MagicMock()
"""


@pytest.fixture(autouse=True)
def _nothing_is_left(tmp_path_factory, monkeypatch):
    """The folder also marks this test's processes, which inherit the variable."""
    folder = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("MAGE_TEST_MARK", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", None)
    monkeypatch.setattr("runs.PATIENCE", 4 * PATIENCE)  # a real model, and a server's start
    save_model("model", "qwen3", tie_word_embeddings=True, **SHAPE)
    yield
    assert not servers()
    assert not list(folder.glob("mage-*"))


def servers():
    """Every process of this test's servers."""
    found, mark = [], os.environ["MAGE_TEST_MARK"]
    for process in psutil.process_iter(["environ", "cmdline"]):
        variables, command = process.info["environ"] or {}, " ".join(process.info["cmdline"] or ())
        ours = variables.get("MAGE_TEST_MARK") == mark and "VLLM_SERVER_DEV_MODE" in variables
        if ours or (command.startswith("VLLM::") and Path(process.cwd()) == Path.cwd()):
            found.append(process)
    return found


def assert_in_step(steps, within=1e-3):
    """The weights moved by far more than the gap, so a stale server would show."""
    logged = scalars("run")
    gaps = logged["update/sampler_gap"]
    assert list(gaps) == list(range(steps)) and max(gaps.values()) < within
    assert min(logged["update/grad_norm"].values()) > 0


def test_all_weights_of_a_pretrained_model_train_on_one_rank():
    with started("-m", "mage_pl", "fit", *SMALL, OMP_NUM_THREADS="2") as trainer:
        assert "Starting vLLM" in finish(trainer)
    assert_in_step(3)
    assert "http://127.0.0.1:" in Path("run/vllm/rank0-0.log").read_text()


def test_all_weights_of_a_pretrained_model_train_on_two_sharded_ranks_with_one_server():
    one = f"--model.sampler.placement={sorted(os.sched_getaffinity(0))}"
    launch([["fit", *SMALL, *TWO_RANKS, "--trainer.strategy=fsdp", one]], nodes=1, devices=2)
    assert_in_step(3)


def test_each_of_two_nodes_has_a_server_of_its_own():
    run = ["--config=kuhn_tiny", "--trainer.default_root_dir=run", "--trainer.max_steps=3"]
    nodes = ["--trainer.strategy=ddp", "--trainer.num_nodes=2", "--trainer.devices=1"]
    launch([["fit", *run, *TINY, *TWO_RANKS, *nodes]], nodes=2, devices=1)
    assert_in_step(3)
    assert {log.name for log in Path("run/vllm").iterdir()} == {"rank0-0.log", "rank1-0.log"}


def test_a_broken_transfer_stops_the_run(fit, monkeypatch):
    Path("deaf.py").write_text("class Worker:\n    def load_folder(self, folder): pass\n")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    broken = "--model.sampler.flags=['--worker-extension-cls', deaf.Worker]"
    said = fit("run", *TINY, broken, status=1).err
    assert "after the weights were sent" in said and state("run")["step"] == 1


@pytest.fixture
def killing(monkeypatch):
    """Kills a server's engine, once, when some of the second step's replies have come."""
    polled, poll, killed = [], VLLM.poll, []

    def poll_and_kill(sampler):
        done = poll(sampler)
        polled.extend(done if list(Path("run").glob("rollouts/*")) else ())
        if len(polled) > 3 and not killed:
            killed.append(next(one for one in servers() if one.name().startswith("VLLM::")))
            killed[0].kill()
        return done

    monkeypatch.setattr(VLLM, "poll", poll_and_kill)
    yield
    assert killed


def test_a_server_that_is_killed_in_mid_step_is_started_again(fit, killing, caplog):
    fit("run", *TINY, "--model.policy.lora.rank=4", steps=3)
    assert_in_step(3)
    assert caplog.text.count("Playing the batch again") == 1
    assert [line["step"] for line in read_rollouts("run")] == [0] * 9 + [1] * 9 + [2] * 9


def test_two_servers_on_cores_of_their_own_sample_beside_training_and_outlive_a_kill(fit, killing):
    if len(cores := sorted(os.sched_getaffinity(0))[:2]) < 2:
        pytest.skip("needs two cores")
    own = [f"--model.sampler.placement={cores}", "--model.sampler.devices_per_server=1"]
    ahead = ["--model.rollout.max_staleness=2", "--trainer.accelerator=cpu"]
    fit("run", *TINY, *own, *ahead, steps=6)
    lags = scalars("run")["rollout/staleness"]
    assert list(lags) == list(range(6)) and 0 < max(lags.values()) <= 2
    assert len(list(Path("run/vllm").iterdir())) == 2


def test_a_trainer_that_is_killed_leaves_no_process():
    run = ["--config=kuhn_tiny", "--trainer.default_root_dir=run", "--trainer.max_steps=999"]
    with started("-m", "mage_pl", "fit", *run, *TINY) as trainer:
        read_until(trainer, "step 1/")
        running = servers()
        listening = [c for one in running for c in one.net_connections() if c.status == "LISTEN"]
        assert listening and {c.laddr.ip for c in listening} == {"127.0.0.1"}
        trainer.kill()
        psutil.wait_procs(running, timeout=PATIENCE / 4)
        assert not servers()


def test_many_long_prompts_at_once_do_not_kill_the_cpu_build():
    policy, sampler, done = load_policy("model"), VLLM(), []
    sampler.open(Site(folder=Path("run")))
    try:
        sampler.load(policy)
        for key in range(48):  # more than one pass takes
            sampler.submit(Request(key, (key, *[n % 90 for n in range(300)]), key, 4))
        while len(done) < 48:
            done += sampler.poll()
    finally:
        sampler.unload()
        sampler.close()
    assert {one.key for one in done} == set(range(48))


@contextmanager
def by_hand(model, *flags):
    """A server as docs/guides/samplers.md starts one."""
    port, entry = free_port(), "vllm.entrypoints.launchers.api_server.entry"
    command = [Launch().interpreter(), "-m", entry, "--model", model, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--logprobs-mode", "processed_logprobs", "--enforce-eager"]
    command += ["--generation-config", "vllm", "--max-model-len", "1024", *flags]
    variables = Launch().variables(Site(), ROOT / "plugins", []) | {"TMPDIR": os.environ["TMPDIR"]}
    command += [] if torch.cuda.is_available() else ["--kv-cache-memory-bytes", str(2**29)]
    with Path("server.log").open("w") as log:
        server = subprocess.Popen(command, env=variables, stdout=log, stderr=log)
    try:
        while "startup complete" not in (said := Path("server.log").read_text()):
            assert server.poll() is None, said
            time.sleep(0.2)
        yield f"--model.sampler.url=http://127.0.0.1:{port}/v1"
    finally:
        running = servers()
        server.terminate()
        psutil.wait_procs(running, timeout=PATIENCE / 4)


def test_a_server_of_the_users_takes_all_weights(fit):
    worker = "--worker-extension-cls", "mage_plugins.samplers.vllm.worker.Worker"
    with by_hand(str(Path("model").absolute()), *worker, "--dtype", "float32") as url:
        fit("run", *TINY, url, steps=3)
    assert_in_step(3)


@pytest.mark.parametrize("ours", [True, False])
def test_an_adapter_reaches_the_language_part_of_a_multimodal_model(fit, monkeypatch, ours):
    words = scratch.tokenizer(ScratchSettings())
    text = SHAPE | {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    text |= {"layer_types": ["linear_attention", "full_attention"], "head_dim": 256}
    text |= {"vocab_size": len(words), "eos_token_id": words.eos_token_id}
    text |= {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
    vision = {"depth": 1, "hidden_size": 64, "intermediate_size": 64, "num_heads": 2}
    config = AutoConfig.for_model("qwen3_5", text_config=text, vision_config=vision)
    AutoModelForImageTextToText.from_config(config).save_pretrained("both")
    words.save_pretrained("both")
    # vLLM imports torchvision for this model, and no text uses it. There is none for its CPU build.
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(NO_TORCHVISION)
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    lora = ["--model.policy.name=both", "--model.policy.lora.rank=8", "--model.loss.kl=0.01"]
    lora += ["--model.optimizer.lr=2e-2", "--data.groups=2", "--trainer.limit_val_batches=0"]
    flags = "--enable-lora", "--language-model-only", "--dtype", "bfloat16"
    flags += "--no-enable-chunked-prefill", "--no-enable-prefix-caching"
    theirs = by_hand(str(Path("both").absolute()), *flags)
    with nullcontext("--trainer.precision=bf16-mixed") if ours else theirs as chosen:
        fit("run", *TINY, *lora, chosen, steps=2)
    assert_in_step(2, within=0.02)
    assert scalars("run")["update/kl"][1] > 10 * 0.02**2


@pytest.mark.skipif(torch.cuda.device_count() < 1, reason="needs a CUDA GPU")
@pytest.mark.parametrize("placement", ["shared", [1]])
def test_weights_go_straight_from_gpu_to_gpu(fit, placement):
    pytest.importorskip("vllm", reason="needs vLLM in the trainer's environment")
    if placement != "shared" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    direct = [f"--model.sampler.placement={json.dumps(placement)}", "--trainer.devices=1"]
    fit("run", *TINY, *direct, "--model.sampler.transfer=direct", steps=3)
    assert_in_step(3, within=0.02)
