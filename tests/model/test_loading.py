"""Which weights a model is, which of them are trained, and what training starts from."""

import json
import os
import shutil
from pathlib import Path

import peft
import pytest
import torch
from models import ROLLOUT, gradient, load_policy, sampled_turns, save_model, updater
from transformers import AutoConfig, AutoModelForCausalLM

from mage_pl import ConfigError, LoraSettings, PolicySettings, ScratchSettings
from mage_pl.model import checkpoint, digests, hardware, loading
from mage_pl.model.policy import Policy
from mage_pl.training.loss import imitation_loss

EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LORA = LoraSettings(rank=4)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("base"))


def fingerprint(name, **settings):
    return loading.find(PolicySettings(name=str(name), **settings)).fingerprint()


def logprobs(model):
    with torch.no_grad():
        return model(input_ids=torch.arange(30, 50)[None]).logits.log_softmax(-1)


def flip_last_bit(path):
    """With the size and the time of change kept."""
    data, times = Path(path).read_bytes(), os.stat(path)
    Path(path).write_bytes(data[:-4] + bytes([data[-4] ^ 1]) + data[-3:])
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def test_a_fingerprint_follows_the_weights_and_not_their_place(base, monkeypatch):
    reads, read = [], digests._read
    monkeypatch.setattr(digests, "_LARGE", 1)
    monkeypatch.setattr(digests, "_read", lambda path: reads.append(path) or read(path))
    shutil.copytree(base, "copy")
    assert fingerprint("copy") == fingerprint(base) == fingerprint("copy")
    assert len(reads) == 2
    flip_last_bit("copy/model.safetensors")
    assert fingerprint("copy") != fingerprint(base)

    shutil.copytree(base, "parts", ignore=shutil.ignore_patterns("*.safetensors"))
    AutoModelForCausalLM.from_pretrained(base).save_pretrained("parts", max_shard_size="40KB")
    before = fingerprint("parts")
    flip_last_bit(max(Path("parts").glob("*.safetensors")))
    assert fingerprint("parts") != before
    assert fingerprint("scratch") != fingerprint("scratch", scratch=ScratchSettings(seed=1))


def test_a_recorded_revision_is_loaded_after_the_hub_has_moved_on(base, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hub").absolute()))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    repository, settings = Path("hub/models--us--tiny"), PolicySettings(name="us/tiny", lora=None)
    shutil.copytree(base, repository / "snapshots" / ("a" * 40))
    save_model(repository / "snapshots" / ("b" * 40), initializer_range=0.3)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    recorded = loading.find(settings).fingerprint()
    assert recorded == fingerprint(base) | {"revision": f"us/tiny@{'a' * 40}"}
    (repository / "refs/main").write_text("b" * 40)
    assert loading.find(settings).fingerprint()["weights"] != recorded["weights"]
    again = loading.find(settings, recorded)
    assert again.fingerprint() == recorded
    plain = AutoModelForCausalLM.from_pretrained(base)
    torch.testing.assert_close(logprobs(again.load(torch.float32, 0)), logprobs(plain))


def test_a_model_too_large_for_memory_is_one_message(base, monkeypatch):
    huge = ScratchSettings(width=2**20, heads=2**10)
    with pytest.raises(ConfigError, match=r"too large .*its weights take \d+\.\d GB"):
        Policy(loading.find(PolicySettings(name="scratch", scratch=huge)), ROLLOUT)
    assert hardware.memory() > 1e8
    monkeypatch.setattr(loading.Place, "read", lambda *args, **options: torch.empty(2**60))
    with pytest.raises(ConfigError, match="too large for this machine's memory"):
        loading.find(PolicySettings(name=base))


def test_weights_that_were_cut_short_are_one_message(base):
    os.truncate(Path(shutil.copytree(base, "copy"), "model.safetensors"), 1000)
    with pytest.raises(ConfigError, match="cannot load the model 'copy'"):
        load_policy("copy")


def multimodal():
    text = AutoConfig.from_pretrained(save_model("model", model_type="gemma3_text"))
    vision = {"hidden_size": 16, "intermediate_size": 16, "image_size": 16, "patch_size": 8}
    vision |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.for_model(
        "gemma3", text_config=text, vision_config=vision, mm_tokens_per_image=4
    )
    AutoModelForCausalLM.from_config(config).save_pretrained("model")
    return "model"


def with_all_linear_adapted(folder):
    """The names under which such a model's adapters were once stored."""
    config = peft.LoraConfig(r=4, target_modules="all-linear", task_type="CAUSAL_LM")
    model = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(folder), config)
    return [name for name, p in model.named_parameters("policy.model") if p.requires_grad]


@pytest.mark.parametrize("lora", [LORA, LoraSettings(targets=["q_proj"]), None])
def test_a_vision_tower_is_not_trained_so_every_trained_weight_has_a_gradient(lora):
    policy = Policy(loading.find(PolicySettings(name=multimodal(), lora=lora)), ROLLOUT)
    policy.row_logits([(1, 2, 3)], [(0, 2)]).sum().backward()
    trained = checkpoint.trained(policy)
    assert any("language_model" in name for name in trained)
    assert [name for name, weight in trained.items() if weight.grad is None] == []


@pytest.mark.parametrize("family", ["phimoe", "qwen3_moe"])
def test_routers_are_not_adapted_and_the_adapter_loads_as_it_was_trained(family):
    policy = load_policy(folder := save_model("model", model_type=family, **EXPERTS), lora=True)
    assert not [name for name in checkpoint.trained(policy) if "router" in name or "gate." in name]
    policy.save_adapter(Path("adapter"))
    loaded = peft.PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(folder), "adapter")
    assert {name for name, _ in loaded.named_parameters()} == {
        *dict(policy.model.named_parameters())
    }
    torch.testing.assert_close(logprobs(loaded), logprobs(policy.base))


@pytest.mark.parametrize("kind", ["ordinary", "tower", "router"])
def test_a_checkpoint_keeps_the_layers_that_it_adapted(base, kind):
    routed = lambda: save_model("model", model_type="qwen3_moe", **EXPERTS)  # noqa: E731
    folder = {"ordinary": lambda: base, "tower": multimodal, "router": routed}[kind]()
    stored, settings = with_all_linear_adapted(folder), PolicySettings(name=folder, lora=LORA)
    source = loading.find(settings, trained=() if kind == "ordinary" else stored)
    assert [*checkpoint.trained(Policy(source, ROLLOUT))] == stored


def save_adapter(base, folder="adapter", **options):
    torch.manual_seed(2)
    options = {
        "r": 2,
        "target_modules": ["q_proj", "up_proj"],
        "init_lora_weights": False,
    } | options
    config = peft.LoraConfig(task_type="CAUSAL_LM", **options)
    model = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)
    model.save_pretrained(folder)
    return logprobs(model)


@pytest.mark.parametrize(
    ("lora", "options"),
    [(True, {}), (False, {}), (True, {"use_dora": True, "modules_to_save": ["lm_head"]})],
)
def test_training_starts_from_an_adapter_and_kl_is_measured_from_it(
    base, monkeypatch, lora, options
):
    monkeypatch.setattr("mage_pl.model.cpu.packing._MIN_WEIGHTS", 1)
    start = save_adapter(base, **options)
    settings = PolicySettings(name=base, adapter="adapter", lora=LORA if lora else None)
    policy = Policy(loading.find(settings), ROLLOUT, reference=True)
    torch.testing.assert_close(logprobs(policy.base), start, atol=1e-4, rtol=0)
    turns, update = sampled_turns(policy), updater(policy)
    update.update(turns, lambda batch: imitation_loss(batch.score(policy, 1)), update.adamw(), 0.01)
    learned, ((batch, _),) = logprobs(policy.base), update.micro_batches(turns)
    assert (learned - start).abs().max() > 0.1
    with policy.reference():
        tokens = batch.score(policy, 1)
    torch.testing.assert_close(tokens.logprob, tokens.sampled_logprob, atol=2e-4, rtol=0)
    assert gradient(policy, turns).norm() > 0
    torch.testing.assert_close(logprobs(policy.base), learned)


def test_an_adapter_names_its_own_base_and_is_part_of_the_fingerprint(base):
    save_adapter(base)
    found = fingerprint(base, adapter="adapter")
    assert found == fingerprint("adapter") == fingerprint(PolicySettings.name, adapter="adapter")
    flip_last_bit("adapter/adapter_model.safetensors")
    changed = fingerprint("adapter")
    assert changed["weights"] == found["weights"] and changed["adapter"] != found["adapter"]


def test_a_wrong_adapter_is_one_message(base):
    save_adapter(save_model("deeper", num_hidden_layers=3), "of_deeper")
    save_adapter(save_model("wider", hidden_size=64), "of_wider")
    shutil.rmtree("wider")
    shutil.copytree("of_deeper", "empty", ignore=shutil.ignore_patterns("*.safetensors"))
    Path("prompt").mkdir()
    prompt = {"peft_type": "PROMPT_TUNING", "num_virtual_tokens": 2}
    Path("prompt/adapter_config.json").write_text(json.dumps(prompt))
    for adapter, cause in {
        "nowhere": "no such folder",
        base: "no adapter_config.json",
        "empty": "no adapter_model.safetensors",
        "prompt": "does not adapt the weights",
        "of_deeper": "of another model",
        "of_wider": "size mismatch",
    }.items():
        with pytest.raises(ConfigError, match=f"model.policy.adapter: .*{cause}"):
            load_policy(base, lora=True, adapter=adapter)
