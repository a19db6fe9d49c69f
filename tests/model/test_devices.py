"""Every tensor is on the model's device, as shown with no GPU by a device that only pretends.

FlexAttention, FSDP and CUDA's autocast are left to test_gpu.py.
"""

from contextlib import nullcontext

import pytest
import torch
from models import complete, gradient, load_policy, sampled_turns, save_model
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from mage_pl import Request
from mage_pl.model.backend import Backend
from mage_pl.model.policy import Policy
from mage_pl.model.pool import Pool

FAR, aten = torch.device("meta"), torch.ops.aten
# As with CUDA, these take tensors from the CPU after their first argument.
COPIES, INDEXES = (aten.copy_, aten._to_copy), (aten.index, aten.index_put, aten.index_put_)


class Far(torch.Tensor):
    """It holds real numbers, and says that they are elsewhere."""

    @staticmethod
    def __new__(cls, real):
        layout = {"strides": real.stride(), "storage_offset": real.storage_offset()}
        far = cls._make_wrapper_subclass(cls, real.shape, dtype=real.dtype, device=FAR, **layout)
        far.real_values = real
        return far

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise AssertionError("used outside `Placing`")

    def tolist(self):
        return self.real_values.tolist()


class Placing(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, kind = dict(kwargs or {}), operation.overloadpacket
        tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor)]
        far = [one for one in tensors if isinstance(one, Far)]
        near = [one for one in tensors if not isinstance(one, Far) and one.ndim]
        if far and near and kind not in COPIES and not (kind in INDEXES and args[0] is far[0]):
            raise AssertionError(f"{operation} mixes devices")
        stays_far = kwargs["device"] == FAR if kwargs.get("device") else bool(far)
        kwargs |= {"device": torch.device("cpu")} if kwargs.get("device") else {}
        real, options = tree_map_only(Far, lambda one: one.real_values, (args, kwargs))
        result = operation(*real, **options)
        if kind.__name__.endswith("_"):
            return args[0]
        return tree_map_only(torch.Tensor, Far, result) if stays_far else result


class Making(TorchFunctionMode):
    """Torch would make a tensor from a list on this device, and drop the numbers."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == FAR:
            return function(*args, **kwargs | {"device": "cpu"}).to(FAR)
        if function is torch.Tensor.__getitem__ and isinstance(args[1], list):
            args = args[0], torch.tensor(args[1])
        return function(*args, **kwargs)


def far_away(policy):
    with Placing(), Making():
        turns = sampled_turns(policy.to(FAR))
        return turns, gradient(policy, turns).cpu()


@pytest.fixture(autouse=True)
def _no_autocast(monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *args, **options: nullcontext())


@pytest.mark.parametrize(("lora", "as_tree"), [(True, True), (False, False)])
def test_another_device_samples_and_learns_as_the_cpu_does(lora, as_tree):
    policy = load_policy(save_model("model", num_hidden_layers=1), lora, token_tree=as_tree)
    turns = sampled_turns(policy)
    expected = gradient(policy, turns)
    policy.zero_grad()
    far_turns, found = far_away(policy)
    assert policy.device == FAR
    assert [turn.reply.ids for turn in far_turns] == [turn.reply.ids for turn in turns]
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)


def test_a_tensor_that_is_left_on_the_cpu_is_noticed(monkeypatch):
    policy = load_policy(save_model("model"))
    monkeypatch.setattr(Policy, "tensor", lambda self, values: torch.as_tensor(values))
    with pytest.raises(AssertionError, match="mixes devices"):
        far_away(policy)


def test_off_the_cpu_a_few_replies_copy_no_keys_to_take_a_token(monkeypatch):
    policy, copies = load_policy(save_model("model")), []
    requests = [Request(n, (*range(40, 60), n), n, 8) for n in range(3)]
    expected, update = complete(policy, requests), Pool.update

    def noting(pool, *args, **options):
        keys, values = update(pool, *args, **options)
        stored = {one.data_ptr() for one in pool._stored.values()}
        copies.append(keys.data_ptr() not in stored)
        return keys, values

    monkeypatch.setattr(Pool, "update", noting)
    monkeypatch.setattr(Policy, "backend", property(Backend))
    found = complete(policy, requests)
    assert copies == [True] * 2 + [False] * 14  # two layers: the prompts, and seven more passes
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.ids == theirs.ids and ours.logprobs == pytest.approx(theirs.logprobs, abs=1e-5)
