"""The estimate of memory, and what `fit` makes of it."""

import pytest
import torch
from models import save_model
from torch.profiler import profile
from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks import gpu_check, memory
from mage_pl import ConfigError, Site
from mage_pl.config import interpolation, layers, schema
from mage_pl.config.sections import ModelConfig
from mage_pl.model.footprint import Footprint
from mage_pl.training.budget import Budget

SHAPE = {"hidden_size": 128, "intermediate_size": 384, "head_dim": 32, "num_hidden_layers": 6}
H100 = 85e9


@pytest.mark.parametrize(
    "case", [memory.Case(*one, 256) for one in [(False, "float32", False), (True, "float32", True)]]
)
def test_the_estimate_is_near_the_peak_of_all_tensors(case):
    model = save_model("model", vocab_size=2048, **SHAPE)
    with profile(profile_memory=True) as profiled:
        memory.train(model, case)
    events = [e for e in profiled.profiler.kineto_results.events() if e.name() == "[memory]"]
    sizes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    peak = torch.tensor(sizes).cumsum(0).max().item()
    assert 0.75 < memory.estimate(model, case) / peak < 1.5


def at_4b(*names, shards):
    tree = layers.stack([layer for name in names for layer in layers.load(name)])
    config = schema.read_object(ModelConfig, interpolation.resolve(tree)["model"], "model")[0]
    config.sampler._site = Site(device=0)
    with torch.device("meta"):
        outline = AutoModelForCausalLM.from_config(
            AutoConfig.for_model("qwen3", **gpu_check.QWEN3_4B)
        )
    return Budget(config, Footprint(outline, config.policy, 2, shards, True), H100, shards)


@pytest.mark.parametrize(
    ("names", "shards"), [([], 8), (["paper/one_gpu"], 1), (["paper/ahead"], 4)]
)
def test_the_papers_layouts_fit_their_gpus(caplog, names, shards):
    at_4b("paper/sokoban", *names, shards=shards).require_room()
    assert "needs up to" in caplog.text and "will not fit" not in caplog.text


def test_all_weights_of_4b_on_one_gpu_are_refused_with_what_to_change():
    with pytest.raises(ConfigError, match=r"on each GPU.*AdamW 32\.2.*model\.policy\.lora.*fsdp"):
        at_4b("paper/sokoban", shards=1).require_room()


def test_a_run_that_fits_only_with_short_texts_is_warned(caplog):
    budget = at_4b("paper/sokoban", "paper/one_gpu", shards=1)
    object.__setattr__(budget.config.policy, "activation_checkpointing", False)
    object.__setattr__(budget.config.optimizer, "micro_batch_tokens", 32768)
    budget.require_room()
    assert "will not fit" in caplog.text and "activation_checkpointing" in caplog.text


def test_fit_refuses_before_it_reads_the_weights(fit, monkeypatch):
    monkeypatch.setattr("mage_pl.model.hardware.memory", lambda: 1e5)
    monkeypatch.setattr("mage_pl.model.loading.Source.load", None)
    assert "choose a smaller model" in fit("run", status=2).err
