"""A `scratch` model learns its vocabulary from the environment's text, and the run stores it."""

from pathlib import Path

import pytest
import torch
from helpers import read_rollouts
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from mage_pl import Agent, ConfigError, RolloutSettings, ScratchSettings
from mage_pl.model import checkpoint, loading, scratch
from mage_pl.model.policy import Policy

LEARNED = "--model.policy.scratch={words: [], vocabulary: 300}"
TOKENIZER = scratch.tokenizer(ScratchSettings(), scratch.learn(["Où?\nYou: go\nOù?"] * 9, 50))


def stored(folder):
    return torch.load(f"{folder}/last.ckpt", weights_only=True)["mage_pl"]["vocabulary"]


def test_each_common_line_is_one_token_and_a_prompt_keeps_its_tokens_as_it_grows():
    short, long = (TOKENIZER.encode(text) for text in ("Où?\nYou: go", "Où?\nYou: go\nOù?"))
    assert len(short) == 2 and long[:-1] == short


def test_where_lines_are_too_many_their_clauses_get_the_tokens():
    lines = [f"\nAt {place}: you see {thing}" for place in "ABCDEFGH" for thing in "stuvwxyz"] * 4
    for size, tokens in ((200, 1), (50, 2)):
        tokenizer = scratch.tokenizer(ScratchSettings(), scratch.learn(lines, size))
        assert {len(tokenizer.encode(line)) for line in lines} == {tokens}


@given(st.text())
def test_any_text_is_read_back(text):
    ids = TOKENIZER.encode(f"{text}\nOù?", split_special_tokens=True)
    assert TOKENIZER.decode(ids, clean_up_tokenization_spaces=False) == f"{text}\nOù?"


def test_the_vocabulary_is_stored_and_goes_wherever_the_weights_do(fit, mage):
    fit("run", LEARNED, steps=1)
    fit("other", LEARNED, "--seed_everything=7", steps=0)
    assert stored("run") == stored("other")
    prompt = read_rollouts("run")[0]["turns"][0]["prompt"]
    mage("export", "run", "whole", "--merge")
    replies = []
    for path in ("run", "whole"):
        (agent := Agent.load(path)).act("Your card: King", ["check", "bet"])
        replies.append(agent.reply)
    assert replies[0] == replies[1] and len(replies[0].prompt_ids) < len(prompt) / 10
    exported = AutoTokenizer.from_pretrained("whole").encode(replies[0].prompt)
    assert tuple(exported) == replies[0].prompt_ids

    # Other text would give another vocabulary, and the checkpoint's holds.
    fit("on", LEARNED, "--ckpt_path=run/last.ckpt", "--model.rollout.prompts.heading=Now", steps=2)
    assert stored("on") == stored("run")


def test_weights_are_refused_under_another_vocabulary(fit):
    fit("run", LEARNED, steps=0)
    saved = checkpoint.read(checkpoint.locate(Path("run")))
    merges = saved["mage_pl"]["vocabulary"]
    other = loading.find(checkpoint.stored_policy(saved), merges=merges[:-1])
    with pytest.raises(ConfigError, match="vocabulary was learned from other text"):
        checkpoint.restore(saved, Policy(other, RolloutSettings()))
