"""Models for which a fast path would be wrong, against their own forward pass."""

from dataclasses import replace

import pytest
import torch
from models import complete, load_policy, sampled_turns, save_model, updater
from transformers import AutoModelForCausalLM

from mage_pl import ConfigError, Request
from mage_pl.inference import engine
from mage_pl.model import probe
from mage_pl.model.shards import layers
from mage_plugins.samplers.local import Local

FACTORS = {"short_factor": [1.0] * 4, "long_factor": [4.0, 5.0, 6.0, 7.0], "rope_theta": 1e4}
SHORT = {"original_max_position_embeddings": 23}  # the replies of `sampled_turns` cross it
LONGROPE = SHORT | {"rope_parameters": SHORT | FACTORS | {"rope_type": "longrope"}}
HYBRID = {"model_type": "lfm2", "layer_types": ["conv", "full_attention"]}
# The config, and the fastest path that is right for it.
FAMILIES = {
    "a window that the model ignores": ({"sliding_window": 8}, "joined rows"),
    "a window on layers called full": (
        {"model_type": "mistral", "sliding_window": 8, "layer_types": ["full_attention"] * 2},
        "joined rows",
    ),
    "longrope": ({"model_type": "phi3"} | LONGROPE, "joined rows"),
    "hybrid": (HYBRID, "joined rows"),
    "roberta": ({"model_type": "roberta", "is_decoder": True}, "no cache"),
    "nemotron": ({"model_type": "nemotron"}, "tree"),
    "afmoe": ({"model_type": "afmoe", "num_experts": 4, "num_experts_per_tok": 2}, "blocks"),
    "doge": ({"model_type": "doge"}, "tree"),
}


def path(policy):
    if policy.uses_tree:
        return "blocks" if policy.attends_by_blocks else "tree"
    return "joined rows" if policy.joins_rows else "rows" if policy.reuses_rows else "no cache"


@pytest.mark.parametrize("name", FAMILIES)
@torch.no_grad()
def test_sampler_and_trainer_give_each_token_what_the_plain_model_does(name):
    folder = save_model("model", **FAMILIES[name][0])
    policy = load_policy(folder)
    plain = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    assert path(policy) == FAMILIES[name][1]
    turns = sampled_turns(policy)
    for reply in (turn.reply for turn in turns[:6] if not turn.reply.choices):
        for n in (0, 1, len(reply.ids) - 1):
            logits = plain(torch.tensor([reply.prompt_ids + reply.ids[:n]])).logits[0, -1]
            wanted = logits.log_softmax(0)[reply.ids[n]].item()
            assert reply.logprobs[n] == pytest.approx(wanted, abs=2e-4)
    for batch, _ in updater(policy).micro_batches(turns):
        tokens = batch.score(policy, 1)
        torch.testing.assert_close(tokens.logprob, tokens.sampled_logprob, atol=2e-4, rtol=0)


def test_a_model_that_reads_ahead_is_refused():
    with pytest.raises(ConfigError, match="depends on the tokens that follow"):
        load_policy(save_model("model", model_type="bert"))


def test_the_probe_runs_two_layers_of_a_deep_model_and_leaves_it_as_it_was():
    policy = load_policy(save_model("model", num_hidden_layers=6), True, torch.bfloat16)
    before, ran = {name: p.clone() for name, p in policy.named_parameters()}, set()
    for number, layer in enumerate(layers(policy.base)):
        layer.mlp.register_forward_hook(lambda *_, number=number: ran.add(number))
    probe.narrow(policy)
    assert ran == {0, 5}
    torch.testing.assert_close(dict(policy.named_parameters()), before, atol=0, rtol=0)
    complete(policy, [Request(0, (1, 2), 0, 1)])
    assert len(ran) == 6


def passes(policy):
    rows = []
    embeddings = policy.base.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, ids: rows.append(ids[0].numel()))
    return rows


@pytest.mark.parametrize("family", [HYBRID, {"model_type": "gemma3_text", "sliding_window": 4}])
def test_rows_of_any_lengths_take_one_pass_for_a_token(family):
    counted = passes(policy := load_policy(save_model("model", **family)))
    complete(policy, [Request(n, tuple(range(20 + n)), n, 5) for n in range(8)])
    assert counted[8:] == [8] * 4


@pytest.mark.parametrize("as_tree", [True, False])
def test_long_limits_do_not_keep_replies_waiting_nor_overfill_the_cache(monkeypatch, as_tree):
    monkeypatch.setattr(engine, "_AHEAD", 4)
    policy = load_policy(save_model("model", num_hidden_layers=1), token_tree=as_tree)
    requests = [Request(n, (n, 1, 2), n, 20) for n in range(5)]
    expected, small, done = complete(policy, requests), engine.Engine(policy, 50, 64), []
    counted = passes(policy)
    for request in requests:
        small.submit(request)
    while len(done) < len(requests):
        done += small.step()
        assert len(small._cache) <= 50
    assert counted[:2] == [15, 5]  # with room kept for each whole limit, two would run
    assert [replace(one, logprobs=()) for one in sorted(done, key=lambda one: one.key)] == [
        replace(one, logprobs=()) for one in expected
    ]


def test_the_local_sampler_calls_itself_exact_only_in_float32():
    folder, sampler = save_model("model", **HYBRID), Local()
    for dtype in (torch.bfloat16, torch.float32):
        sampler.load(load_policy(folder, True, dtype))
        sampler.unload()
        assert sampler.exact == (dtype == torch.float32)


def test_a_model_that_loads_within_a_mixed_precision_step_keeps_its_fast_paths():
    folder = save_model("model", "qwen3")
    with torch.autocast("cpu", torch.bfloat16):
        policy = load_policy(folder)
    assert policy.uses_tree and policy.attends_by_blocks
