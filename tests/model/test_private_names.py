"""The private names of libraries that we use. An upgrade that changes one fails here first."""

import pytest
import torch
from lightning.pytorch.strategies import ModelParallelStrategy
from models import load_policy, save_model

from mage_pl.model import attention
from mage_pl.model.cpu import packing


def test_lightning_keeps_the_data_parallel_size_where_we_set_it():
    assert ModelParallelStrategy(data_parallel_size=7)._data_parallel_size == 7


def test_a_model_names_its_attention_and_its_modules_where_we_look():
    folder = save_model("model", "qwen3")
    plain, ours = (load_policy(folder, token_tree=on).base for on in (False, True))
    assert plain.config._attn_implementation == "sdpa"
    assert ours.config._attn_implementation == attention.NAME
    assert "q_norm" in ours.model.layers[0].self_attn._modules


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_onednn_multiplies_by_a_reordered_weight():
    assert torch.ops.mkldnn._is_mkldnn_bf16_supported() in (False, True)
    layer, x = torch.nn.Linear(8, 5).requires_grad_(False), torch.randn(3, 8)
    torch.testing.assert_close(packing._linear(layer.weight, layer.bias)(x), layer(x))


def test_the_compilers_limit_can_be_raised_for_one_function():
    config = torch._dynamo.config
    assert config.patch(recompile_limit=64)(lambda: config.recompile_limit)() == 64
    assert config.recompile_limit != 64
