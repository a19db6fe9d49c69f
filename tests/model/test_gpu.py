"""These need CUDA, and skip without it."""

import pytest
import torch
from helpers import read_rollouts
from models import gradient, load_policy, sampled_turns, save_model
from runs import finish, scalars, started, weights

from mage_pl.model import flex
from mage_pl.training import batch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gpt2"])
def test_sampler_tree_and_rows_agree_on_a_gpu(architecture):
    folder = save_model("model", architecture)
    tree, rows = (load_policy(folder, lora=True, token_tree=on).cuda() for on in (True, False))
    turns = sampled_turns(tree)
    (packed,) = batch.pack(turns, 10**6, as_tree=True)
    tokens = packed.score(tree, 1.0)
    torch.testing.assert_close(tokens.logprob, tokens.sampled_logprob, atol=1e-3, rtol=0)
    torch.testing.assert_close(gradient(tree, turns), gradient(rows, turns), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_flex_attention_compiles_and_gives_the_gradient_of_padded_rows(dtype):
    folder = save_model("model", "qwen3", head_dim=64)
    tree, rows = (load_policy(folder, True, dtype, token_tree=on).cuda() for on in (True, False))
    assert flex.works(tree.device, dtype, 64)
    turns = sampled_turns(tree)
    assert torch.cosine_similarity(gradient(tree, turns), gradient(rows, turns), 0) > 0.95


@pytest.mark.parametrize("lora", ["null", "{rank: 4}"])
def test_a_run_picks_the_gpu_and_its_precision_by_itself(mage, fit, monkeypatch, lora):
    seen, score = set(), batch.MicroBatch.score
    monkeypatch.setattr(
        batch.MicroBatch,
        "score",
        lambda b, p, t: seen.add((p.device.type, p.dtype)) or score(b, p, t),
    )
    fit("run", "--trainer.precision=null", "--model.loss.kl=0.1", "--model.policy.lora", lora)
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    assert seen == {("cuda", torch.bfloat16 if native else torch.float32)}
    assert max(scalars("run")["update/sampler_gap"].values()) < 0.05
    assert "Headroom closed" in mage("test", "--ckpt_path=run", "--trainer.accelerator=cpu").out


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_strategies_on_gpus_reach_one_processs_weights(fit, strategy, devices):
    if torch.cuda.device_count() < devices:
        pytest.skip(f"needs {devices} GPUs")
    fit("one", "--model.loss.kl=0.1", steps=3)
    flags = [
        "--config=one/config.yaml",
        "--trainer.default_root_dir=many",
        f"--trainer.strategy={strategy}",
    ]
    with started("-m", "mage_pl", "fit", *flags, f"--trainer.devices={devices}") as process:
        finish(process)
    assert read_rollouts("many") == read_rollouts("one")
    torch.testing.assert_close(
        weights("many"), weights("one"), atol=1e-4, rtol=0, check_device=False
    )
