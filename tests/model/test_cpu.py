"""The CPU kernels and the tape, each against the plain thing that it replaces."""

import copy
import os
import shutil
from collections import Counter
from functools import cache

import numpy as np
import pytest
import torch
from models import gradient, load_policy, sampled_turns, save_model, updater
from torch.nn import functional
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

from mage_pl.model.cpu import build, decoding, operations, products
from mage_pl.model.cpu.backend import CpuBackend
from mage_pl.model.cpu.tree_attention import Paths, Tiles
from mage_pl.training.batch import pack
from mage_pl.training.loss import imitation_loss

pytestmark = pytest.mark.skipif(
    not (os.uname().sysname == "Linux" and shutil.which("g++")), reason="needs GCC"
)
PRECISIONS = pytest.mark.parametrize(
    ("dtype", "error"), [(torch.float32, 2e-5), (torch.bfloat16, 0.02)]
)
WIDTHS = pytest.mark.parametrize("width", [6, 32, 70])  # within a vector, whole ones, and both


@pytest.fixture(autouse=True)
def _narrow_models_use_the_kernels_too(monkeypatch):
    monkeypatch.setattr("mage_pl.model.cpu.layers._MIN_WIDTH", 1)
    monkeypatch.setattr("mage_pl.model.cpu.packing._MIN_WEIGHTS", 1)
    torch.manual_seed(0)


def agree(ours, plain, inputs, error):
    """In values and gradients. The plain one works in float64, on the same inputs."""

    def run(function, dtype):
        own = [x.detach().to(dtype or x.dtype).requires_grad_() for x in inputs]
        out = function(*own)
        torch.manual_seed(1)
        weights = torch.randn(out.shape).bfloat16().to(out.dtype)
        return [x.double() for x in (out, *torch.autograd.grad(out, own, weights))]

    torch.testing.assert_close(run(ours, None), run(plain, torch.float64), atol=error, rtol=error)


@PRECISIONS
@WIDTHS
def test_norm_rotation_and_gate(dtype, error, width):
    x, y = (3 * torch.randn(2, 150, 3, width)).to(dtype)
    weight, angles = torch.randn(width).to(dtype), torch.randn(150, width // 2).repeat(1, 2)
    turn = angles.cos().to(dtype), angles.sin().to(dtype)
    agree(
        lambda x: operations.Norm.apply(x, weight, 0.1),
        lambda x: functional.rms_norm(x, (width,), weight.double(), 0.1),
        [x],
        error,
    )
    agree(
        lambda x: operations.Rotate.apply(x, *turn),
        lambda x: apply_rotary_pos_emb(x, x, *turn)[0],
        [x],
        error,
    )
    x[0, 0, :2] = torch.tensor([-500, 500])
    agree(operations.Gate.apply, lambda x, y: functional.silu(x) * y, [x, y], error)


@PRECISIONS
@WIDTHS
def test_log_probabilities_and_entropy(dtype, error, width):
    rows, columns = torch.tensor([0, 0, 0, 2, 3, 6, 6]), torch.tensor([5, 5, 3, 0, width - 1, 1, 2])
    logits = (3 * torch.randn(7, width) - 100).to(dtype)
    logits[2, 1] = -torch.inf

    def plain(logits):
        spread = torch.distributions.Categorical(logits=logits / 0.7)
        return torch.cat([spread.logits[rows, columns], spread.entropy()])

    def ours(logits):
        return torch.cat(operations.LogProbs.apply(logits, rows, columns, 0.7))

    agree(ours, plain, [logits], 3 * error)
    logits[0, 4] = torch.nan
    assert ours(logits).isnan().nonzero()[:, 0].tolist() == [0, 1, 2, 7]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("inputs", "outputs"), [(2, 1), (7, 48), (70, 48), (64, 101), (600, 200)])
@pytest.mark.parametrize(
    ("dtype", "atol", "rtol"), [(torch.float32, 2e-4, 1e-5), (torch.bfloat16, 1e-4, 2**-8)]
)
def test_products(dtype, atol, rtol, transposed, inputs, outputs):
    matrix = torch.randn(outputs, inputs).T if transposed else torch.randn(inputs, outputs)
    for rows in (*range(1, 10), 17, 128, 261):
        x = torch.randn(inputs, rows).to(dtype).T
        found = products.times(x, matrix.to(dtype)).double()
        exact = x.double() @ matrix.to(dtype).double()
        torch.testing.assert_close(found, exact, atol=atol, rtol=rtol)


def masked(visible, *inputs):
    by_head = (x.transpose(0, 1).double() for x in inputs)
    mixed = functional.scaled_dot_product_attention(*by_head, visible, scale=0.3, enable_gqa=True)
    return mixed.transpose(0, 1)


@PRECISIONS
@WIDTHS
def test_attention_along_paths(dtype, error, width):
    paths = [torch.randperm(60)[:length].tolist() for length in (1, 15, 16, 17, 50)]
    inputs = torch.randn(5, 6, width).to(dtype), *torch.randn(2, 60, 2, width).to(dtype)
    visible = torch.tensor([[node in path for node in range(60)] for path in paths])
    ours = Paths(paths)(*inputs, 0.3).double()
    torch.testing.assert_close(ours, masked(visible, *inputs), atol=error, rtol=error)


@PRECISIONS
@WIDTHS
@pytest.mark.parametrize(("queries", "sharing"), [(1, 1), (16, 3), (45, 2), (45, 7)])
def test_attention_by_tiles(dtype, error, width, queries, sharing):
    visible = torch.rand(queries, 50) < torch.rand(50) ** 3
    visible[range(queries), range(queries)] = True
    tiles = Tiles(np.arange(10, 60), visible.numpy())
    inputs = torch.randn(queries, 2 * sharing, width), *torch.randn(2, 60, 2, width)
    agree(
        lambda *inputs: tiles(*inputs, 0.3),
        lambda *inputs: masked(functional.pad(visible, (10, 0)), *inputs),
        [x.to(dtype) for x in inputs],
        error,
    )


def taped(policy, gigabytes=0.01):
    with policy.backend.recording(gigabytes):
        return sampled_turns(policy)


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("gigabytes", [0, 8e-5, 0.01])  # no tokens, about 40, and all
@pytest.mark.parametrize("name", ["llama", "qwen2", "qwen3", "wide_window"])
def test_replies_and_gradients_are_those_of_padded_rows(name, gigabytes, again):
    folder = save_model("model", name)
    fast = load_policy(folder, lora=True, activation_checkpointing=again)
    rows = load_policy(folder, lora=True, token_tree=False)
    assert type(rows.backend) is CpuBackend
    turns, expected = taped(fast, gigabytes), sampled_turns(rows)
    for turn, other in zip(turns, expected, strict=True):
        assert turn.reply.ids == other.reply.ids
        assert turn.reply.logprobs == pytest.approx(other.reply.logprobs, abs=2e-4)
    torch.testing.assert_close(
        gradient(fast, turns, 45), gradient(rows, turns), atol=2e-5, rtol=1e-4
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", ["llama", "qwen3"])
def test_a_layer_in_one_call_decodes_as_it_does_in_several(monkeypatch, name, dtype):
    if not build.has("decode", dtype):
        pytest.skip("this CPU lacks the instructions")
    policy, calls = load_policy(save_model("model", name), True, dtype), []
    monkeypatch.setattr(decoding, "call", lambda *given: calls.append(build.call(*given)))
    turns, made = sampled_turns(policy), len(calls)
    monkeypatch.setattr("mage_pl.model.cpu.backend.linears", lambda layer: [None])
    assert sampled_turns(policy) == turns
    assert len(calls) == made > 0


def test_bfloat16_from_the_tape_stays_near_float32():
    folder = save_model("model")
    exact, mixed = (load_policy(folder, True, dtype) for dtype in (torch.float32, torch.bfloat16))
    turns = taped(mixed)
    assert torch.cosine_similarity(gradient(mixed, turns), gradient(exact, turns), 0) > 0.98


def test_the_tape_spares_the_forward_pass_until_the_weights_change():
    policy, computed = load_policy(save_model("model"), lora=True), Counter()
    turns, update = taped(policy), updater(policy)
    sampled_turns(policy, 0.5)  # such as a validation, which is not recorded
    layer = policy.base.model.layers[1].mlp.up_proj
    layer.register_forward_hook(lambda _, x, y: computed.update(rows=y.shape[-2]))
    update.update(turns, lambda batch: imitation_loss(batch.score(policy, 1)), update.adamw(), 0.01)
    assert computed["rows"] == 0
    (batch,) = pack(turns, 10**6, as_tree=True)
    tokens = batch.score(policy, 1)
    assert computed["rows"] == len(batch.tree)
    assert (tokens.logprob - tokens.sampled_logprob).abs().max() > 0.1


def test_a_deep_copy_runs_on_its_own_weights():
    """Lightning's weight averaging makes one."""
    policy = load_policy(save_model("model"), lora=True)
    turns, other = taped(policy), copy.deepcopy(policy)
    expected = gradient(policy, turns)
    for weight in policy.parameters():
        weight.detach().zero_()
    assert taped(other) == turns
    torch.testing.assert_close(gradient(other, turns), expected)


def test_a_snapshot_leaves_nothing_on_the_tape():
    folder = save_model("model")
    policy, rows = (load_policy(folder, lora=True, token_tree=on) for on in (True, False))
    other = policy.with_weights({name: 2 * weight for name, weight in policy.snapshot().items()})
    with policy.backend.recording(0.01):
        theirs, turns = sampled_turns(other), sampled_turns(policy)
    assert theirs != turns
    torch.testing.assert_close(gradient(policy, turns), gradient(rows, turns), atol=2e-5, rtol=1e-4)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names x86 instructions")
@pytest.mark.parametrize("lacking", ["-mno-avx512f", "-mno-avx2"])
def test_cpus_with_narrower_vectors_agree_too(monkeypatch, lacking):
    monkeypatch.setattr(build, "_FLAGS", (*build._FLAGS, lacking))
    monkeypatch.setattr(build, "_library", cache(build._library.__wrapped__))
    case = torch.bfloat16, 0.02, 70
    test_norm_rotation_and_gate(*case)
    test_log_probabilities_and_entropy(*case)
    test_attention_along_paths(*case)
    test_attention_by_tiles(*case, 45, 7)


@pytest.mark.parametrize("setting", [("CXX", "no-such-compiler"), ("MAGE_KERNELS", "0")])
def test_without_the_kernels_the_same_is_learned(monkeypatch, caplog, setting):
    policy = load_policy(save_model("model"), lora=True)
    turns = taped(policy)
    expected = gradient(policy, turns)
    monkeypatch.setenv(*setting)
    monkeypatch.setattr(build, "_library", build._library.__wrapped__)
    assert type(policy.backend) is CpuBackend
    assert ("could not build" in caplog.text) == (setting[0] == "CXX")
    torch.testing.assert_close(gradient(policy, turns), expected, atol=2e-5, rtol=1e-4)
