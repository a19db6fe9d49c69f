"""The parts that make the model fast, each against the plain thing that it replaces."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from models import gradient, load_policy, sampled_turns, save_model
from torch.nn.attention.flex_attention import create_block_mask, create_mask
from torch.nn.functional import scaled_dot_product_attention

from mage_pl.model import attention, flex, logits
from mage_pl.model.backend import Backend
from mage_pl.model.tree import TokenTree, visibility
from mage_pl.training.batch import pack

ROWS = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=30).map(tuple), min_size=1)


def visible_in(rows):
    tree = TokenTree()
    paths = [tree.add(row) for row in sorted(rows)]
    return visibility(paths, range(len(tree)))[1]


def heads(length, dtype=torch.float32):
    torch.manual_seed(0)
    return [torch.randn(1, n, length, 8).to(dtype).requires_grad_() for n in (4, 2, 2)]


def dense(inputs, visible):
    mask = torch.from_numpy(visible)
    return scaled_dot_product_attention(*inputs, mask, scale=0.3, enable_gqa=True).transpose(1, 2)


@given(ROWS, st.sampled_from([(torch.float32, 1e-5), (torch.bfloat16, 0.1)]))
def test_blocks_give_the_values_and_gradients_of_a_full_mask(rows, precision):
    (dtype, error), visible = precision, visible_in(rows)
    inputs = heads(len(visible), dtype)
    ours = attention.plan(visible, dtype, "cpu").attend(*inputs, 0.3)
    theirs, weights = dense(inputs, visible), torch.randn_like(ours)
    torch.testing.assert_close(
        [ours, torch.autograd.grad(ours, inputs, weights)],
        [theirs, torch.autograd.grad(theirs, inputs, weights)],
        atol=error,
        rtol=error,
    )


def test_the_work_of_attention_grows_as_the_branches_do_and_not_as_their_square():
    def pairs(branches):
        visible = visible_in([(0,) * 20 + (n,) * 32 for n in range(1, branches + 1)])
        return attention.plan(visible, torch.float32, "cpu").mask.numel()

    assert pairs(100) <= 11 * pairs(10)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention_gives_a_models_log_probabilities(monkeypatch):
    """Uncompiled and forward only, which is all that a CPU offers."""
    policy = load_policy(save_model("model", "qwen3"))
    (batch,) = pack(sampled_turns(policy), 10**6, as_tree=True)
    monkeypatch.setattr(Backend, "whole_pass", lambda *given: flex.FlexBlocks(given[-1], "cpu"))
    with torch.no_grad():
        tokens = batch.score(policy, 1.0)
    torch.testing.assert_close(tokens.logprob, tokens.sampled_logprob, atol=2e-4, rtol=0)


@pytest.mark.parametrize(("shared", "branches", "own"), [(0, 1, 200), (300, 7, 90), (130, 40, 3)])
def test_flex_attentions_blocks_come_from_the_paths_as_they_would_from_a_full_mask(
    shared, branches, own
):
    tree = TokenTree()
    paths = [tree.add((0,) * shared + (n,) * own) for n in range(1, branches + 1)]
    ours = flex.FlexBlocks(paths, "cpu")._blocks
    visible = torch.eye(ours.shape[-1], dtype=torch.bool)
    visible[: len(tree), : len(tree)] = torch.from_numpy(visibility(paths, range(len(tree)))[1])
    assert create_mask(ours.mask_mod, 1, 1, *visible.shape, "cpu")[0, 0].equal(visible)
    theirs = create_block_mask(ours.mask_mod, None, None, *visible.shape, "cpu")
    for name in ("kv_num_blocks", "kv_indices", "full_kv_num_blocks", "full_kv_indices"):
        assert getattr(ours, name).equal(getattr(theirs, name))


def test_a_kernel_that_does_not_work_is_not_used(monkeypatch, caplog):
    monkeypatch.setattr(flex, "flex_attention", lambda query, *args, **options: query)
    assert not flex.works.__wrapped__(torch.device("cpu"), torch.float32, 16)
    assert "FlexAttention is not used: Tensor-likes are not close" in caplog.text


def test_a_model_with_attention_of_its_own_keeps_it_and_still_uses_a_tree():
    folder = save_model("model", "capped")
    tree, rows = (load_policy(folder, token_tree=on) for on in (True, False))
    assert tree.uses_tree and tree.base.config._attn_implementation != attention.NAME
    turns = sampled_turns(tree)
    torch.testing.assert_close(gradient(tree, turns), gradient(rows, turns), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("used", [(1, 0), (0, 1), (1, 1)])
def test_log_probabilities_in_parts_have_autograds_gradient(monkeypatch, used):
    monkeypatch.setattr(logits, "_AT_ONCE_ON_CPU", 100)
    torch.manual_seed(0)
    values = (3 * torch.randn(7, 40)).requires_grad_()
    rows, columns = torch.tensor([0, 0, 0, 2, 3, 6, 6]), torch.tensor([5, 5, 9, 0, 39, 1, 2])
    plain, weights = torch.distributions.Categorical(logits=values / 0.7), torch.randn(2, 7)

    def with_gradient(*terms):
        loss = sum((t * w).sum() for t, w, on in zip(terms, weights, used, strict=True) if on)
        return terms, torch.autograd.grad(loss, values)

    torch.testing.assert_close(
        with_gradient(*logits.LogProbs.apply(values, rows, columns, 0.7)),
        with_gradient(plain.logits[rows, columns], plain.entropy()),
    )


@pytest.mark.parametrize("width", [3, 256, 1000])
def test_a_draw_takes_the_token_at_which_the_running_sum_passes_it(width):
    torch.manual_seed(0)
    values = torch.randn(2, width).index_fill(1, torch.tensor([0, width - 1]), -torch.inf)
    draws = torch.tensor([0, *np.random.default_rng(0).random(398), 1 - 2**-53])
    rows = torch.arange(400) // 200
    columns, logprobs = logits.draw(values, rows, draws, 1.0, 1.0, 0)
    bounds = values.double().softmax(-1).cumsum(-1)[rows]
    expected = torch.searchsorted(bounds, draws[:, None], right=True)[:, 0].clamp(max=width - 2)
    assert columns == expected.tolist()
    assert logprobs == pytest.approx(values.log_softmax(-1)[rows, expected].tolist(), abs=1e-5)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_packed_layers_hold_the_adapter_and_are_used_only_for_a_while(monkeypatch):
    monkeypatch.setattr("mage_pl.model.cpu.packing._MIN_WEIGHTS", 1)
    policy, calls = load_policy(save_model("model"), lora=True), []
    layer, x = policy.base.model.layers[0].self_attn.q_proj, torch.randn(3, 32)
    layer.base_layer.register_forward_hook(lambda *_: calls.append(1))
    (backend := policy.backend).pack()
    with backend.packed(), torch.no_grad():
        packed = layer(x)
    assert not calls
    torch.testing.assert_close(packed, layer(x))
    assert calls
