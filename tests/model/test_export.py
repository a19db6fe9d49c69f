"""What `mage export` writes for models that are not the plainest."""

import resource
import signal
from pathlib import Path

import peft
import pytest
import torch
from models import save_model
from runs import scalars, state
from transformers import AutoModelForCausalLM, GenerationConfig

from mage_pl import ScratchSettings
from mage_pl.model import adapters, scratch

SMALL = "--data.groups=2", "--data.group_size=4", "--model.rollout.episodes=1"


def logprobs(model):
    with torch.no_grad():
        return model(input_ids=torch.arange(30, 50)[None]).logits.log_softmax(-1)


def adapted(base, **options):
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=2, init_lora_weights=False, **options)
    return peft.get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)


@pytest.mark.filterwarnings("ignore:.*tie_word_embeddings")
@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": ["lm_head"]},
        {"target_modules": ["embed_tokens"]},
        {"target_modules": ["embed_tokens", "lm_head"]},
        {"target_modules": ["q_proj"], "modules_to_save": ["embed_tokens"]},
        {"target_modules": ["q_proj"]},
    ],
)
def test_merging_parts_tied_embeddings_only_if_one_was_adapted(options):
    model = adapted(save_model("base", tie_word_embeddings=True), **options)
    for weight in (weight for weight in model.parameters() if weight.requires_grad):
        torch.nn.init.normal_(weight, std=0.1)
    expected = logprobs(model)
    adapters.merged(model).save_pretrained("merged")
    merged = AutoModelForCausalLM.from_pretrained("merged")
    torch.testing.assert_close(logprobs(merged), expected, atol=1e-4, rtol=0)
    assert merged.config.tie_word_embeddings == (options == {"target_modules": ["q_proj"]})


def test_a_run_from_an_adapter_resumes_is_tested_and_exports_with_its_stops(mage, fit):
    base = save_model(Path("base").absolute(), template="{{ messages[-1].content }}<|reply|>")
    start = adapted(base, target_modules=["q_proj", "v_proj"])
    start.save_pretrained("start")
    flags = [*SMALL, "--model.policy.name", base, "--model.policy.adapter=start"]
    flags += ["--model.policy.lora={rank: 4}", "--model.loss.kl=0.1"]
    fit("whole", *flags)
    for steps in (1, 2):
        fit("run", *flags, steps=steps)
    torch.testing.assert_close(state("run")["weights"], state("whole")["weights"], atol=0, rtol=0)
    first, second = scalars("run")["update/kl"].values()
    assert first < 1e-9 < second
    mage("test", "--ckpt_path=run")

    mage("export", "run", "adapter")
    mage("export", "run", "merged", "--merge")
    apart, merged = map(AutoModelForCausalLM.from_pretrained, ("adapter", "merged"))
    torch.testing.assert_close(logprobs(apart), logprobs(merged), atol=1e-4, rtol=0)
    moved = (logprobs(merged) - logprobs(start)).abs().max()
    assert 0 < moved < (logprobs(merged) - logprobs(start.unload())).abs().max()
    stops = scratch.tokenizer(ScratchSettings()).convert_tokens_to_ids(["<|end|>", "<|reply|>"])
    assert merged.generation_config.eos_token_id == stops
    assert GenerationConfig.from_pretrained("adapter").eos_token_id == stops


def test_a_full_disk_is_one_message_and_leaves_no_folder(mage, fit):
    fit("run", *SMALL, steps=1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN  # so a write fails, and no more
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        result = mage("export", "run", "out/model", status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "out/model: File too large" in result.err
    assert not [*Path("out").iterdir()]
