"""Each loss's gradient, against that of TRL's trainer on the same replies."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
from models import load_policy, save_model

from mage_pl import (
    Group,
    Loss,
    LossSettings,
    MetaEpisode,
    OptimizerSettings,
    Reply,
    ReplySettings,
    RolloutSettings,
    Turn,
    plugin,
)
from mage_pl.config.sections import ModelConfig
from mage_pl.core.ranks import Ranks
from mage_pl.testing import check_plugin
from mage_pl.training.ppo import PPO
from mage_pl.training.update import Updater

PROMPT, LIMIT = (5, 6, 7), 6
REPLIES = [(8, 9, 10, 11, 12), (8, 9), (20,), (21, 22, 23, 24, 25, 26), (8, 30, 31), (40, 41)]
ADVANTAGES = [1.0, -0.5, 2.0, -1.5, 0.7, -0.2]
TRL = {
    "ppo": {"loss_type": "dapo", "delta": 3.0},
    "grpo": {"loss_type": "grpo"},
    "dapo": {"loss_type": "dapo", "epsilon_high": 0.28},
    "dr_grpo": {"loss_type": "dr_grpo"},
    "gspo": {
        "loss_type": "grpo",
        "importance_sampling_level": "sequence",
        "epsilon": 3e-4,
        "epsilon_high": 4e-4,
    },
    "cispo": {"loss_type": "cispo", "epsilon_high": 5.0},
}


class OneOf(Ranks):
    """One of several ranks, which take turns in this process. The others' values are recorded."""

    def __init__(self, rank, count, said):
        self.rank, self.count, self._said, self._calls = rank, count, said, 0

    def gather(self, value):
        self._calls += 1
        known = self._said.setdefault(self._calls, {})
        known[self.rank] = value
        return [known.get(rank, value) for rank in range(self.count)]

    def syncing(self, last):
        return torch.enable_grad()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A model, and log-probabilities of the past that are far enough from its own to be clipped."""
    folder = save_model(tmp_path_factory.mktemp("model"), attention_dropout=0.0)
    policy, draws = load_policy(folder), torch.Generator().manual_seed(0)
    ids = torch.tensor([[*reply, *[0] * (LIMIT - len(reply))] for reply in REPLIES])
    mask = torch.tensor([[n < len(reply) for n in range(LIMIT)] for reply in REPLIES]).long()
    prompts = torch.tensor([PROMPT] * len(REPLIES))
    with torch.no_grad():
        logits = policy.model(input_ids=torch.cat([prompts, ids], 1)).logits[
            :, len(PROMPT) - 1 : -1
        ]
    now = logits.log_softmax(-1).gather(2, ids[..., None])[..., 0]
    old = now + torch.randn(now.shape, generator=draws)
    inputs = {
        "prompt_ids": prompts,
        "prompt_mask": torch.ones_like(prompts),
        "completion_ids": ids,
        "completion_mask": mask,
        "advantages": torch.tensor(ADVANTAGES),
        "old_per_token_logps": old,
        "num_items_in_batch": mask.sum(),
    }
    return SimpleNamespace(folder=folder, policy=policy, inputs=inputs, now=now, old=old, mask=mask)


def theirs(world, inputs, **settings):
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    size = {"per_device_train_batch_size": len(REPLIES), "num_generations": 2}
    plain = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "report_to": []}
    config = GRPOConfig("trl", max_completion_length=LIMIT, **size, **plain, **settings)
    rows = Dataset.from_list([{"prompt": "?"}])
    trainer = GRPOTrainer(world.folder, lambda **_: [], config, train_dataset=rows)
    trainer.current_gradient_accumulation_steps = 1
    trainer.use_vllm = "sampling_per_token_logps" in inputs
    trainer.model.train()
    trainer.compute_loss(trainer.model, inputs).backward()
    return torch.cat([weight.grad.flatten() for weight in trainer.model.parameters()])


def ours(world, sampled, ranks, first, **settings):
    """The gradient of an update, as the ranks' mean. `sampled` are the stored log-probabilities."""
    turns = [
        Turn(0, "act", "", Reply("", "", PROMPT, ids, tuple(row[: len(ids)])), advantage=advantage)
        for ids, row, advantage in zip(REPLIES, sampled.tolist(), ADVANTAGES, strict=True)
    ]
    groups = [Group(None, [MetaEpisode(None, turns=part)]) for part in (turns[:4], turns[4:])]
    rollout = RolloutSettings(action=ReplySettings(max_tokens=LIMIT))
    config = ModelConfig(rollout=rollout, loss=LossSettings(entropy=0, **settings))
    said, small = {}, OptimizerSettings(micro_batch_tokens=12)
    for _ in range(2):  # in the second round each rank knows what the others say
        world.policy.zero_grad()
        for rank in range(ranks):
            updater = Updater(world.policy, small, OneOf(rank, ranks, said), torch.Tensor.backward)
            learner, own = PPO(updater, None, config, 0), updater.own_turns(groups)
            weigh = learner._reduction(own)
            updater.gradient(own, lambda batch, a=learner, w=weigh: a._loss(batch, 0, first, [], w))
    return torch.cat([weight.grad.flatten() for weight in world.policy.model.parameters()]) / ranks


@pytest.mark.parametrize("name", TRL)
def test_the_gradient_is_trls_on_one_rank_and_on_two(world, name):
    expected = theirs(world, world.inputs, **TRL[name])
    assert expected.norm() > 0.01
    for ranks in (1, 2):
        gradient = ours(world, world.old, ranks, first=False, policy=name)
        torch.testing.assert_close(gradient, expected, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("level", ["token", "sequence"])
@pytest.mark.parametrize("rule", ["truncate", "mask"])
def test_a_samplers_mismatch_weighs_each_token(world, level, rule):
    gap = (world.now - world.old) * world.mask
    ratio = (gap if level == "token" else gap.sum(1, keepdim=True)).exp()
    assert (ratio > 2).any() and (ratio < 2).any()
    inputs = world.inputs | {
        "old_per_token_logps": world.now,
        "sampling_per_token_logps": world.old,
    }
    mode = {"vllm_importance_sampling_mode": f"{level}_{rule}"}
    expected = theirs(world, inputs, **TRL["dapo"], **mode, vllm_importance_sampling_clip_max=2.0)
    gradient = ours(world, world.old, 1, first=True, policy="dapo", mismatch=f"{level}_{rule}")
    torch.testing.assert_close(gradient, expected, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(
    ("change", "found"),
    [
        (lambda loss, clipped: (-loss, clipped), "The loss is minimized"),
        (lambda loss, clipped: (loss / len(loss), clipped), "beside other replies"),
        (lambda loss, clipped: loss.sum(), "Give two tensors"),
    ],
)
def test_the_checks_find_a_wrong_loss(change, found):
    @dataclass
    class Wrong(Loss):
        def terms(self, tokens):
            return change(*plugin(Loss, "cispo").terms(tokens))

    with pytest.raises(AssertionError, match=found):
        check_plugin(Wrong())
