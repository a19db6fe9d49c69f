"""Tiny random models of real architectures, and ways to sample from and train them."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from mage_pl import (
    LoraSettings,
    LossSettings,
    OptimizerSettings,
    PolicySettings,
    Reply,
    ReplySettings,
    Request,
    RolloutSettings,
    ScratchSettings,
    Turn,
)
from mage_pl.inference.engine import Engine
from mage_pl.model import loading, scratch
from mage_pl.model.policy import Policy
from mage_pl.training.loss import policy_loss
from mage_pl.training.update import Updater
from mage_plugins.losses import PPO

_SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_LLAMA = _SHAPE | {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
# name: (model type, config, whether a token tree is right for it)
ARCHITECTURES = {
    "llama": ("llama", _LLAMA | {"attention_dropout": 0.5}, True),
    "qwen2": ("qwen2", _LLAMA, True),
    "qwen3": ("qwen3", _LLAMA, True),
    "gpt2": ("gpt2", _SHAPE | {"resid_pdrop": 0.5}, True),
    "wide_window": ("mistral", _LLAMA | {"sliding_window": 512}, True),
    "capped": ("gemma2", _LLAMA | {"attn_logit_softcapping": 0.5}, True),
    "narrow_window": ("mistral", _LLAMA | {"sliding_window": 8}, False),
    "alibi": ("bloom", _SHAPE, False),
    "recurrent": ("mamba", {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4}, False),
}
_SHORT = ReplySettings(max_tokens=16)
ROLLOUT = RolloutSettings(max_prompt_tokens=256, action=_SHORT, reflection=_SHORT)


def save_model(folder, architecture="llama", template=None, **changes):
    kind, shape, _ = ARCHITECTURES[architecture]
    kind = changes.pop("model_type", kind)
    tokenizer = scratch.tokenizer(ScratchSettings(words=["King"]))
    if template is not None:
        tokenizer.chat_template = template or None
    end = tokenizer.eos_token_id
    ids = {
        "vocab_size": len(tokenizer),
        "bos_token_id": end,
        "eos_token_id": end,
        "pad_token_id": end,
    }
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **shape | ids | {"initializer_range": 0.2} | changes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def load_policy(folder, lora=False, dtype=torch.float32, **settings):
    """A policy whose adapters, if it has any, already change its output."""
    adapters = LoraSettings(rank=4, alpha=8) if lora else None
    source = loading.find(PolicySettings(name=folder, lora=adapters, **settings))
    policy = Policy(source, ROLLOUT, dtype, reference=True)
    torch.manual_seed(1)
    for name, weight in policy.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.05)
    return policy


def complete(policy, requests, cache_tokens=4096, batch_tokens=64):
    engine, done = Engine(policy, cache_tokens, batch_tokens), {}
    for request in requests:
        engine.submit(request)
    while len(done) < len(requests):
        done |= {completion.key: completion for completion in engine.step()}
    return [done[request.key] for request in requests]


def mixed_requests(policy, temperature=1.0):
    """Prompts that repeat, share prefixes and contain each other; free and constrained replies."""
    stem = tuple(range(40, 60))
    prompts = [stem, (*stem, 7, 8, 9), (*stem, 7, 8, 10, 11), (*stem[:5], 3, 4), (90, 91), stem]
    choices = policy.chat.choices(("bet", "be", "best", "fold"))
    return [
        Request(key, prompt, key, 6, policy.chat.stop, choices if key % 3 == 0 else (), temperature)
        for key, prompt in enumerate(prompts * 2 + prompts[::-1])
    ]


def sampled_turns(policy, temperature=1.0):
    requests = mixed_requests(policy, temperature)
    return [
        Turn(
            0,
            "act" if request.key % 2 else "reflect",
            "",
            Reply("", "", request.prompt, done.ids, done.logprobs, request.choices),
            advantage=request.key % 5 - 1.5,
        )
        for request, done in zip(requests, complete(policy, requests), strict=True)
    ]


class OneRank:
    count = 1

    def owns(self, group):
        return True

    def gather(self, value):
        return [value]

    def syncing(self, last):
        return torch.enable_grad()


def updater(policy, **settings):
    return Updater(policy, OptimizerSettings(**settings), OneRank(), torch.Tensor.backward)


def gradient(policy, turns, budget=1024):
    """The gradient of a loss with every term on, as one vector."""
    settings = LossSettings(policy=PPO(), entropy=0.1, uniform_kl=0.1, kl=0.1)

    def loss(batch):
        with policy.reference():
            reference = batch.score(policy, 1.0).logprob
        tokens = batch.score(policy, 1.0)
        return policy_loss(tokens, tokens.sampled_logprob, reference, settings, 0)

    policy.zero_grad()
    update = updater(policy, micro_batch_tokens=budget)
    update.gradient(turns, loss)
    return torch.cat([weight.grad.flatten() for weight in update.parameters])
