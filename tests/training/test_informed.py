"""Losses with a second prompt: Off-Context GRPO and self-distillation."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from types import SimpleNamespace

import pytest
import torch
from helpers import Scripted, plain
from models import load_policy
from toys import Doors

from mage_pl import (
    Environment,
    LossSettings,
    Observation,
    Outcome,
    PromptSettings,
    Reply,
    Task,
    Turn,
)
from mage_pl.core.ranks import Ranks
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.prompts import Prompt
from mage_pl.training.batch import pack
from mage_pl.training.informed import informed
from mage_pl.training.loss import policy_loss
from mage_plugins.informed_losses import Distill, OffContext
from mage_plugins.memories import GrowingChat, Reflections, Transcripts

BARE, HINTED = Prompt("", (), "Which?"), Prompt("", (), "Which? Hint: bb")
REWARDS = {"a": 1.0, "b": -2.0, "c": 0.5}


@dataclass
class Hinting(Environment):
    def rules(self, task):
        return "Go."

    def play(self, task, start, luck):
        for place in ("first", "second"):
            hint = f"\nHint: {place} secret" * bool(task.hint)
            yield Observation(f"At the {place}{hint}", ("a", "b"), hint=hint)
        return Outcome("Over.", 1.0, True)


def played(env, memory, kind, hint=0.0, **settings):
    agent = Scripted(lambda ask: ask.legal[0] if ask.legal else "a note")
    match = Match(Task(env, 0, hint=hint), 0, plain(**settings), memory, counterpart=kind)
    return agent.play([match])[0].turns


@pytest.mark.parametrize("memory", [Reflections(), Transcripts(), GrowingChat()], ids=repr)
@pytest.mark.parametrize("template", [None, "{{ default | upper }}"])
def test_the_prompt_without_a_hint_is_that_of_a_game_with_none(memory, template):
    play = partial(played, Hinting(), memory, prompts=PromptSettings(observation=template))
    bare, hinted = ([turn.reply.prompt for turn in play(None, hint)] for hint in (0, 0.5))
    for kind, first, second in (("without_hint", hinted, bare), ("with_hint", bare, hinted)):
        turns = play(kind, 0.5)
        assert [turn.reply.prompt for turn in turns] == first
        assert [turn.counterpart.text() for turn in turns] == second
    assert all(turn.counterpart is None for turn in play("without_hint"))


def test_the_first_episode_is_taught_with_what_the_last_remembered():
    first, *later = played(Doors(), Reflections(), "with_memory")
    assert first.counterpart.text() == later[-1].reply.prompt != first.reply.prompt
    assert all(turn.counterpart is None for turn in later)


@pytest.fixture
def policy():
    policy = load_policy("scratch")
    with torch.no_grad():
        policy.base.lm_head.weight *= 4  # so that the hint matters
    return policy


def chances(policy, prompt):
    """Of the three replies, by the model itself."""
    ids = torch.tensor([policy.chat.prompt(prompt).ids])
    allowed = [policy.chat.reply_ids(reply)[0] for reply in REWARDS]
    return policy.base(input_ids=ids).logits[0, -1, allowed].softmax(-1)


def gradient(policy, value):
    return torch.cat(
        [g.flatten() for g in torch.autograd.grad(value, list(policy.base.parameters()))]
    )


def alone(policy):
    """Stands in for an `Updater`."""

    def micro_batches(turns):
        return [(batch, 1.0) for batch in pack(turns, 24, as_tree=True)]

    return SimpleNamespace(policy=policy, ranks=Ranks(), micro_batches=micro_batches)


def expected_gradient(policy, plugin, sampled_with, counterpart, average=()):
    """The trainer's gradient for each reply, times the chance to sample it."""
    chat, total = policy.chat, 0
    choices = chat.choices(tuple(REWARDS))
    drawn = zip(REWARDS.values(), choices, chances(policy, sampled_with).detach(), strict=True)
    for reward, ids, chance in drawn:
        logprobs = chance.log().item(), 0.0
        reply = Reply("", "", chat.prompt(sampled_with).ids, ids, logprobs, choices)
        turn = Turn(0, "act", "", reply, advantage=reward, counterpart=counterpart)
        (turns,) = informed([[turn]], plugin, alone(policy), 1.0, dict(average))
        tokens = next(pack(turns, None, as_tree=True)).score(policy, 1.0)
        settings = LossSettings(policy=plugin, entropy=0)
        terms = policy_loss(tokens, tokens.logprob.detach(), None, settings, 0)
        assert terms["sampler_gap"] < 1e-5
        total = total + chance * gradient(policy, terms["loss"])
    return total


def test_off_contexts_gradient_is_that_of_the_reward_with_no_hint(policy):
    rewards, bare = torch.tensor(list(REWARDS.values())), chances(policy, BARE)
    exact = gradient(policy, -bare @ rewards)
    ours = expected_gradient(policy, OffContext(least=0, most=1e9), HINTED, BARE)
    torch.testing.assert_close(ours, exact, atol=1e-5, rtol=1e-4)

    hinted, bare = chances(policy, HINTED).detach(), chances(policy, BARE)
    weights = (bare / hinted).detach().clamp(0.01, 1)
    clamped = gradient(policy, -(hinted * weights * rewards) @ bare.log())
    ours = expected_gradient(policy, OffContext(), HINTED, BARE)
    torch.testing.assert_close(ours, clamped, atol=1e-5, rtol=1e-4)
    assert (clamped - exact).norm() > 0.05 * exact.norm()


def test_off_context_weighs_each_token_of_a_free_reply_by_its_own_ratio(policy):
    def logprobs(prompt, ids):
        asked = policy.chat.prompt(prompt).ids
        logits = policy.base(input_ids=torch.tensor([asked + ids])).logits[0, len(asked) - 1 : -1]
        return logits.log_softmax(-1)[range(len(ids)), ids].detach()

    asked, replies = policy.chat.prompt(HINTED).ids, list(product((70, 71), (80, 81), (90,)))
    turns = [Turn(0, "act", "", Reply("", "", asked, r, (0.0,) * 3)) for r in replies]
    turns = [replace(turn, counterpart=BARE) for turn in turns]
    for turn in informed([turns], OffContext(), alone(policy), 1.0, {})[0]:
        assert turn.reply.prompt_ids == policy.chat.prompt(BARE).ids
        assert turn.reply.informed == pytest.approx(logprobs(HINTED, turn.reply.ids), abs=1e-4)


@pytest.mark.parametrize("rate", [0, 0.5, 1])
def test_distillations_gradient_is_that_of_the_kl_to_the_teacher(policy, rate):
    now = policy.snapshot()
    before = {name: 0.8 * weight for name, weight in now.items()}
    policy.take({name: before[name].lerp(weight, rate) for name, weight in now.items()})
    teacher = chances(policy, HINTED).detach()
    policy.take(now)
    student = chances(policy, BARE)
    exact = gradient(policy, student @ (student / teacher).log())
    assert not torch.allclose(student.detach(), teacher, atol=0.01)
    plugin = Distill(teacher_rate=rate)
    ours = expected_gradient(policy, plugin, BARE, HINTED, before)
    torch.testing.assert_close(ours, exact, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model.loss.policy=off_context"], "this environment shows none"),
        (["--config=small/questa", "--model.loss.policy=off_context"], "hints that are read"),
        (["--model.loss.policy=distill", "--model.rollout.episodes=1"], "learns from memory"),
    ],
)
def test_a_loss_that_would_find_no_second_prompt_is_refused(mage, flags, message):
    host = [] if flags[0].startswith("--config") else ["--config=kuhn_tiny"]
    assert message in mage("fit", *host, *flags, status=2).err
