"""A sharded policy, in this process. tests/training has the runs on several ranks."""

import peft
import pytest
import torch
import torch.distributed as dist
from models import load_policy, sampled_turns, save_model, updater
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor
from transformers import AutoModelForCausalLM

from mage_pl.model import shards
from mage_pl.training.loss import imitation_loss


@pytest.fixture
def mesh():
    if dist.is_initialized():  # Lightning keeps an earlier test's until the process ends
        dist.destroy_process_group()
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield init_device_mesh("cpu", (1,))
    dist.destroy_process_group()


def test_one_rank_is_not_sharded(mesh):
    shards.shard(policy := load_policy(save_model("model")), mesh)
    assert not any(isinstance(weight, DTensor) for weight in policy.parameters())


@pytest.mark.parametrize(("lora", "dtype"), [(True, torch.float32), (False, torch.bfloat16)])
def test_in_shards_the_reference_stays_the_start_while_the_policy_learns(mesh, lora, dtype):
    folder = save_model("model", num_hidden_layers=1)
    config = peft.LoraConfig(r=2, target_modules=["v_proj"], init_lora_weights=False)
    peft.get_peft_model(AutoModelForCausalLM.from_pretrained(folder), config).save_pretrained("a")
    policy = load_policy(folder, lora, dtype, adapter="a")
    turns, update = sampled_turns(policy)[:4], updater(policy)
    ((batch, _),) = update.micro_batches(turns)
    with policy.reference():
        start = batch.score(policy, 1).logprob
    shards.split(policy, mesh)
    optimizer = update.adamw()

    def loss(batch):
        with policy.reference():
            torch.testing.assert_close(batch.score(policy, 1).logprob, start)
        return imitation_loss(batch.score(policy, 1))

    losses = [update.update(turns, loss, optimizer, 0.01)["loss"] for _ in range(3)]
    assert losses[0] > losses[1] > losses[2]
