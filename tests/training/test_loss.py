import math

import pytest
import torch
from models import load_policy, save_model

from mage_pl import LossSettings, Reply, Turn
from mage_pl.core.settings import value_at
from mage_pl.training.batch import Scored, pack
from mage_pl.training.loss import policy_loss
from mage_plugins.losses import PPO


def terms(ratio=1.0, advantage=0.0, action=True, reference=None, step=0, sampled=-3.0, **settings):
    logprob = torch.tensor([math.log(ratio) - 3], requires_grad=True)
    columns = (0.7, 0.2, sampled, advantage, float(action), 0, 1, 0, math.nan)
    tokens = Scored(logprob, *(torch.tensor([value]) for value in columns))
    reference = None if reference is None else torch.tensor([reference])
    result = policy_loss(
        tokens,
        torch.tensor([-3.0]),
        reference,
        LossSettings(**{"entropy": 0, "policy": PPO(), **settings}),
        step,
    )
    (slope,) = torch.autograd.grad(result["loss"], logprob)
    return {name: value.item() for name, value in result.items()} | {"slope": slope.item()}


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss", "clipped"),
    [
        (1.1, 2.0, -2.2, False),
        (1.5, 2.0, -2.4, True),
        (0.5, 2.0, -1.0, False),
        (0.5, -2.0, 1.6, True),
        (2.0, -2.0, 4.0, False),
        (5.0, -2.0, 6.0, True),
    ],
)
def test_ppo_with_dual_clipping(ratio, advantage, loss, clipped):
    result = terms(ratio, advantage)
    assert result["loss"] == pytest.approx(loss, rel=1e-5)
    assert result["slope"] == pytest.approx(0 if clipped else loss, rel=1e-5)
    assert result["clip_share"] == clipped


def test_the_dual_clip_can_be_switched_off():
    assert terms(5.0, -2.0, dual_clip=None)["loss"] == pytest.approx(10, rel=1e-5)


@pytest.mark.parametrize(("gap", "weight"), [(-1, 1 / math.e), (0.5, math.exp(0.5)), (5, 2)])
def test_a_truncated_importance_ratio_weighs_the_gap_to_the_sampler(gap, weight):
    result = terms(1.1, 2.0, sampled=-3.0 - gap)
    assert (result["loss"], result["slope"]) == pytest.approx((-2.2 * weight,) * 2, rel=1e-5)
    assert (result["importance_ratio"], result["sampler_gap"]) == pytest.approx((weight, abs(gap)))
    assert result["clip_share"] == 0


def test_kl_is_the_k3_estimate():
    result = terms(reference=-2.0, kl=0.1)
    assert (result["kl"], result["loss"]) == pytest.approx((math.e - 2, 0.1 * (math.e - 2)))
    assert terms(reference=-3.0, kl=0.1)["slope"] == 0


@pytest.mark.parametrize(
    ("explore", "action", "share"), [("all", False, 1), ("actions", False, 0), ("actions", True, 1)]
)
def test_exploration_terms_reach_the_turns_that_are_named(explore, action, share):
    result = terms(
        action=action, explore=explore, entropy=[(0, 0.0), (10, 1.0)], uniform_kl=3, step=5
    )
    assert result["loss"] == pytest.approx(share * (-0.5 * 0.7 + 3 * 0.2))


def test_entropy_and_uniform_kl_are_over_the_legal_tokens(tmp_path):
    policy = load_policy(save_model(tmp_path))
    choices = [policy.chat.choices(options) for options in (("a", "b"), ("c", "d", "e"))]
    replies = [Reply("", "", (5, 6), options[0], (0.0, 0.0), options) for options in choices]
    (batch,) = pack([Turn(0, "act", "", reply) for reply in replies], 99, as_tree=True)
    tokens, logits = batch.score(policy, 1.0), policy.base(torch.tensor([[5, 6]])).logits[0, -1]
    for i, options in enumerate(choices):
        legal = torch.distributions.Categorical(logits=logits[[ids[0] for ids in options]])
        even = torch.distributions.Categorical(logits=torch.zeros(len(options)))
        torch.testing.assert_close(tokens.entropy[i], legal.entropy())
        torch.testing.assert_close(
            tokens.uniform_kl[i], torch.distributions.kl_divergence(even, legal)
        )


def test_a_schedule_joins_its_points_and_holds_its_ends():
    schedule = [(2, 1.0), (4, 3.0), (8, 1.0)]
    assert [value_at(schedule, step) for step in (0, 2, 3, 4, 6, 8, 99)] == [1, 1, 2, 3, 2, 1, 1]
