"""The sampler, the token tree and the padded path, against each other and against transformers."""

import math
from collections import Counter
from dataclasses import replace

import pytest
import torch
from models import (
    ARCHITECTURES,
    complete,
    gradient,
    load_policy,
    mixed_requests,
    sampled_turns,
    save_model,
    updater,
)
from transformers import AutoModelForCausalLM, GenerationConfig

from mage_pl import ConfigError, OptimizerSettings, Reply, Request, Turn
from mage_pl.inference.engine import Engine
from mage_pl.model.backend import Backend
from mage_pl.training.batch import pack, trained_tokens
from mage_pl.training.loss import imitation_loss


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: save_model(tmp_path_factory.mktemp(name), name) for name in ARCHITECTURES}


@pytest.fixture(autouse=True)
def _small_layers_are_packed_too(monkeypatch):
    monkeypatch.setattr("mage_pl.model.cpu.packing._MIN_WEIGHTS", 1)
    monkeypatch.setattr("mage_pl.model.logits._AT_ONCE_ON_CPU", 1000)


@pytest.fixture
def policy(folders):
    return load_policy(folders["llama"], lora=True)


def scored(policy, turns, temperature=1.0):
    (batch,) = pack(turns, 10**6, as_tree=policy.uses_tree)
    return batch.score(policy, temperature)


def by_transformers(model, reply, temperature):
    """A reply's log-probabilities, from one plain forward pass."""
    logits = model(torch.tensor([reply.prompt_ids + reply.ids])).logits[
        0, len(reply.prompt_ids) - 1 :
    ]
    for index, token in enumerate(reply.ids):
        allowed = [c[index] for c in reply.choices if c[:index] == reply.ids[:index]]
        row = logits[index] / temperature
        yield (row[token] - row[sorted(set(allowed)) or slice(None)].logsumexp(0)).item()


@pytest.mark.parametrize("temperature", [0.4, 1.0, 1.7])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_sampler_trainer_and_transformers_agree_at_any_temperature(folders, name, temperature):
    policy, model = load_policy(folders[name]), AutoModelForCausalLM.from_pretrained(folders[name])
    assert policy.uses_tree == ARCHITECTURES[name][2]
    turns = sampled_turns(policy, temperature)
    for turn in turns:
        expected = list(by_transformers(model, turn.reply, temperature))
        assert turn.reply.logprobs == pytest.approx(expected, abs=2e-4)
    tokens = scored(policy, turns, temperature)
    torch.testing.assert_close(tokens.logprob, tokens.sampled_logprob, atol=2e-4, rtol=0)


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("name", ["llama", "qwen3", "gpt2", "wide_window"])
def test_the_tree_and_padded_rows_give_the_same_gradients(folders, name, lora):
    tree, rows = (load_policy(folders[name], lora, token_tree=on) for on in (True, False))
    assert (tree.uses_tree, rows.uses_tree) == (True, False)
    turns = sampled_turns(tree)
    assert [t.reply.ids for t in sampled_turns(rows)] == [t.reply.ids for t in turns]
    expected = gradient(rows, turns)
    assert expected.norm() > 0.01
    torch.testing.assert_close(gradient(tree, turns), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("as_tree", [True, False])
@pytest.mark.parametrize("budget", [1, 45])
def test_the_gradient_does_not_depend_on_micro_batches(folders, as_tree, budget):
    policy = load_policy(folders["llama"], lora=True, token_tree=as_tree)
    turns = sampled_turns(policy)
    batches = list(pack(turns, budget, as_tree=as_tree))
    assert len(batches) > 1
    assert all(batch.size(as_tree) <= budget or len(batch.rows) == 1 for batch in batches)
    # Every token is trained once: no row is repeated to fill a batch.
    assert sum(len(batch.score(policy, 1).logprob) for batch in batches) == trained_tokens(turns)
    torch.testing.assert_close(
        gradient(policy, turns, budget), gradient(policy, turns), atol=1e-5, rtol=1e-4
    )


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_a_full_cache_keeps_what_the_next_turns_read(folders, name):
    policy, computed = load_policy(folders[name], lora=True), []
    embeddings = policy.base.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, ids: computed.append(ids[0].numel()))

    def play(cache_tokens):
        """Two long stems stay in use, and each turn leaves a dead branch on them."""
        engine, replies = Engine(policy, cache_tokens, 64), []
        computed.clear()
        for turn in range(12):
            for key, stem in enumerate((range(10, 40), range(50, 80))):
                engine.submit(Request(key, (*stem, *[100 + turn] * 5), key, 3, frozenset()))
            while len(replies) < 2 * (turn + 1):
                replies += engine.step()
                assert len(engine._cache) <= cache_tokens
        return [r.ids for r in replies], torch.tensor([r.logprobs for r in replies]), sum(computed)

    small, large = play(100), play(10**4)
    assert small[0] == large[0]
    torch.testing.assert_close(small[1], large[1], atol=1e-4, rtol=0)
    assert small[2] == large[2] == 2 * (30 + 12 * 7)


@pytest.mark.parametrize("shared", [100, 1000, 5000])
def test_by_default_a_long_shared_prompt_is_not_computed_for_every_turn(shared):
    replies = [
        Reply(prompt="", text="", prompt_ids=(0,) * shared, ids=(n,) * 30, logprobs=(0.0,) * 30)
        for n in range(200)
    ]
    turns = [Turn(0, "act", "", reply) for reply in replies]
    budget = OptimizerSettings().micro_batch_tokens
    sizes = [batch.size(True) for batch in pack(turns, budget, as_tree=True)]
    assert sum(sizes) <= 2 * (shared + 200 * 29)
    assert max(sizes) <= max(1024, 2 * (shared + 29))


@pytest.mark.parametrize("lora", [False, True])
def test_activation_checkpointing_computes_layers_again_for_the_same_gradient(folders, lora):
    kept, again = (
        load_policy(folders["llama"], lora, activation_checkpointing=on) for on in (False, True)
    )
    turns, passes = sampled_turns(kept), Counter()
    for policy in (kept, again):
        mlp = policy.base.model.layers[0].mlp
        mlp.register_forward_pre_hook(lambda *_, policy=policy: passes.update([policy]))
    torch.testing.assert_close(gradient(again, turns), gradient(kept, turns))
    assert passes[again] == passes[kept] + 1


def test_each_distinct_prefix_is_computed_once_and_logits_only_where_used(policy):
    computed, projected = [], []
    policy.base.get_input_embeddings().register_forward_hook(
        lambda _, x, y: computed.append(y.shape[1])
    )
    policy.base.lm_head.register_forward_hook(lambda _, x, y: projected.append(y.shape[1]))
    stem, choices = tuple(range(30)), policy.chat.choices(("bet", "fold"))
    requests = [Request(key, (*stem, key % 2, 5), key, 9, choices=choices) for key in range(100)]
    done = complete(policy, requests)
    turns = [
        Turn(0, "act", "", Reply("", "", r.prompt, d.ids, d.logprobs, choices))
        for r, d in zip(requests, done, strict=True)
    ]
    assert len(scored(policy, turns).logprob) == 100
    assert (computed, projected) == ([34, 34], [2, 2])

    engine = Engine(policy, 4096, 64)
    for prompt in (stem, (*stem, 1, 2, 3)):  # a later turn pays only for what it adds
        engine.submit(Request(0, prompt, 0, 9, choices=choices))
        assert len(engine.step()) == 1
    assert computed[2:] == [30, 3]


@pytest.mark.parametrize("name", ["llama", "recurrent"])
def test_replies_do_not_depend_on_batching_or_the_size_of_the_cache(folders, name):
    policy = load_policy(folders[name])
    requests = mixed_requests(policy)
    together = [done.ids for done in complete(policy, requests)]
    assert together == [done.ids for done in complete(policy, requests[::-1], 30, 4)][::-1]
    assert together == [complete(policy, [request])[0].ids for request in requests]


def test_constrained_replies_follow_the_constrained_distribution(policy):
    choices = policy.chat.choices(("1", "10", "11", "2"))
    done = complete(
        policy, [Request(k, (5, 6), k, 4, choices=choices, temperature=3) for k in range(4000)]
    )
    chances = {completion.ids: math.exp(sum(completion.logprobs)) for completion in done}
    assert set(chances) == set(choices)
    assert sum(chances.values()) == pytest.approx(1, abs=1e-5)
    counts = Counter(completion.ids for completion in done)
    assert {ids: count / 4000 for ids, count in counts.items()} == pytest.approx(chances, abs=0.025)


def test_greedy_top_k_and_top_p(policy):
    def drawn(**decoding):
        done = complete(policy, [Request(k, (5, 6), k, 1, **decoding) for k in range(3000)])
        return {completion.ids[0] for completion in done}

    chances, order = (
        policy.base(torch.tensor([[5, 6]])).logits[0, -1].softmax(0).sort(descending=True)
    )
    assert drawn(temperature=0) == {order[0].item()}
    assert drawn(top_k=3) == set(order[:3].tolist())
    assert drawn(top_p=chances[:5].sum().item() - 1e-4) == set(order[:5].tolist())
    assert len(drawn()) > 50  # no hidden top-k


def test_every_stop_id_ends_a_reply_and_a_cut_reply_is_told_from_it(tmp_path):
    folder = save_model(tmp_path)
    GenerationConfig(eos_token_id=[11, 12]).save_pretrained(folder)
    policy = load_policy(folder)
    assert policy.chat.stop == {11, 12, policy.tokenizer.eos_token_id}
    done = complete(
        policy, [Request(k, (5,), k, 8, policy.chat.stop, temperature=9) for k in range(400)]
    )
    assert {d.ids[-1] for d in done if d.finish == "stop"} == policy.chat.stop
    assert {(len(d.ids), d.ids[-1] in policy.chat.stop) for d in done if d.finish == "length"} == {
        (8, False)
    }
    assert any(len(d.ids) == 8 and d.finish == "stop" for d in done)
    assert not any(policy.chat.stop & set(d.ids[:-1]) for d in done)


@pytest.mark.parametrize("as_tree", [True, False])
def test_the_loss_covers_the_sampled_ids_and_no_others(folders, as_tree):
    """With special tokens inside, a word spelt by letters, and a final EOS that is the pad too."""
    policy = load_policy(folders["llama"], token_tree=as_tree)
    tokenizer = policy.tokenizer
    end, cue = tokenizer.eos_token_id, tokenizer.convert_tokens_to_ids("<|reply|>")
    assert tokenizer.pad_token_id == end
    ids = (*tokenizer.convert_tokens_to_ids(list("King")), cue, 0, end)
    assert len(policy.chat.reply_ids("King")) == 2  # encoding the text again would give other ids
    replies = [
        Reply("King", "", (1, cue, 2, end, 3, cue), ids, (0.0,) * 7),
        Reply("", "", (9, cue), (end,), (0.0,)),
    ]
    expected = [value for reply in replies for value in by_transformers(policy.base, reply, 1.0)]
    tokens = scored(policy, [Turn(0, "act", "", reply) for reply in replies])
    assert sorted(tokens.logprob.tolist()) == pytest.approx(sorted(expected), abs=1e-4)


@pytest.mark.parametrize("as_tree", [True, False])
@pytest.mark.parametrize("poison", [math.nan, math.inf, -math.inf])
def test_a_non_finite_logit_that_is_masked_never_reaches_the_loss(folders, as_tree, poison):
    policy = load_policy(folders["llama"], lora=True, token_tree=as_tree)
    turns = [turn for turn in sampled_turns(policy) if turn.reply.choices]
    clean = gradient(policy, turns)
    allowed = torch.zeros(len(policy.tokenizer), dtype=torch.bool)
    allowed[[token for choice in turns[0].reply.choices for token in choice]] = True
    policy.base.lm_head.register_forward_hook(lambda _, x, y: y.masked_fill(~allowed, poison))
    torch.testing.assert_close(gradient(policy, turns), clean)


def test_a_token_that_the_model_rules_out_does_not_spoil_the_entropy(policy):
    policy.base.lm_head.register_forward_hook(
        lambda _, x, y: y.index_fill(-1, torch.tensor([200]), -math.inf)
    )
    assert gradient(policy, sampled_turns(policy)).isfinite().all()


@pytest.mark.parametrize("lora", [False, True])
def test_the_reference_is_the_untrained_model_and_the_sampler_is_the_newest(folders, lora):
    policy = load_policy(folders["llama"], lora)
    turns = sampled_turns(policy)
    update = updater(policy)
    update.update(turns, lambda batch: imitation_loss(batch.score(policy, 1)), update.adamw(), 0.01)
    untrained = scored(load_policy(folders["llama"]), turns).logprob
    with policy.reference():
        torch.testing.assert_close(scored(policy, turns).logprob, untrained, atol=1e-5, rtol=0)
    assert (scored(policy, turns).logprob - untrained).abs().max() > 0.1
    fresh = scored(policy, sampled_turns(policy))
    torch.testing.assert_close(fresh.logprob, fresh.sampled_logprob, atol=1e-4, rtol=0)


@pytest.mark.parametrize("lora", [False, True])
def test_bfloat16_trains_float32_weights_and_stays_near_float32(folders, lora):
    exact, mixed = (
        load_policy(folders["llama"], lora, dtype) for dtype in (torch.float32, torch.bfloat16)
    )
    assert {weight.dtype for weight in updater(mixed).parameters} == {torch.float32}
    turns = sampled_turns(mixed)
    tokens = scored(exact, turns)
    assert 0 < (tokens.logprob - tokens.sampled_logprob).abs().max() < 0.3
    assert torch.cosine_similarity(gradient(mixed, turns), gradient(exact, turns), 0) > 0.95


def test_in_bfloat16_the_reference_the_keys_and_the_samplers_weights_are_cast_once(folders):
    policy = load_policy(folders["qwen3"], False, torch.bfloat16)
    assert policy.frozen.model.layers[0].mlp.up_proj.weight.dtype == torch.bfloat16
    turns, ids = sampled_turns(policy), torch.tensor([[5, 6, 7]])
    with policy.reference():
        reference = scored(policy, turns).logprob
    assert reference.equal(scored(policy, turns).logprob)
    expected, plain = policy(ids, [2])[0], Backend(policy)
    plain.pack()
    engine = Engine(policy, 64, 64)
    engine.submit(Request(0, (5, 6), 0, 1))
    engine.step()
    assert {kept.dtype for kept in engine._cache._pool._stored.values()} == {torch.bfloat16}
    policy.base.lm_head.weight.detach().zero_()
    with plain.packed():
        assert policy(ids, [2])[0].equal(expected)


def test_a_reply_beyond_the_models_context_is_refused(tmp_path):
    policy = load_policy(save_model(tmp_path, "gpt2", n_positions=32))
    request = Request(0, tuple(range(30)), 0, 2)
    assert len(complete(policy, [request])[0].ids) == 2
    with pytest.raises(ConfigError, match="context of 32"):
        complete(policy, [replace(request, max_tokens=3)])
