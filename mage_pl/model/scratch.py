"""A small random Llama and its tokenizer, for runs that download nothing.

Checkpoints depend on the token ids, the template and the initial weights here: never change them.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from mage_pl.core.chance import derive
from mage_pl.core.settings import ScratchSettings

NAME = "scratch"
Merges = Sequence[Sequence[str]]  # the pairs of a byte-pair encoding, in order
_RAREST = 4  # a pair that is seen less often gets no token
# What begins a piece: a line, a clause, a phrase or a word. As a line begins with its line break,
# a prompt keeps its tokens as it grows.
_PIECES = r"\n", r"\n|(?<=[:.;]) ", r"\n|(?<=[:.;,]) ", r"\s"
_TEMPLATE = (
    "{% for m in messages %}"
    "{{ m.content }}{{ '<|reply|>' if m.role == 'user' else '<|end|>' }}"
    "{% endfor %}"
)


def learn(texts: Iterable[str], size: int) -> Merges:
    """Tokens for the largest pieces of which all the common ones have room, or else for words."""
    corpus = list(texts)  # a generator would run in another thread
    for pattern in _PIECES:
        if len(merges := _merges(corpus, pattern, size)) < size:
            break
    return merges


def _merges(corpus: list[str], pattern: str, size: int) -> Merges:
    alphabet, learner = pre_tokenizers.ByteLevel.alphabet(), Tokenizer(models.BPE())
    learner.pre_tokenizer = _splitter(pattern)
    trainer = trainers.BpeTrainer(
        vocab_size=len(alphabet) + size,
        min_frequency=_RAREST,
        initial_alphabet=alphabet,
        show_progress=False,
    )
    learner.train_from_iterator(corpus, trainer)
    return list(json.loads(learner.to_str())["model"]["merges"])


def tokenizer(settings: ScratchSettings, merges: Merges = ()) -> Any:
    symbols = dict.fromkeys([*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)])
    ids = {symbol: i for i, symbol in enumerate(symbols)}
    bytewise = Tokenizer(models.BPE(ids, [(first, second) for first, second in merges]))
    bytewise.pre_tokenizer = _splitter(_PIECES[0] if merges else None)
    bytewise.decoder = decoders.ByteLevel()
    bytewise.add_special_tokens(["<|end|>", "<|reply|>"])
    bytewise.add_tokens(settings.words)
    return PreTrainedTokenizerFast(
        tokenizer_object=bytewise, eos_token="<|end|>", pad_token="<|end|>", chat_template=_TEMPLATE
    )


def _splitter(pattern: str | None) -> Any:
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    if pattern is None:
        return as_bytes
    pieces = pre_tokenizers.Split(Regex(pattern), "merged_with_next")
    return pre_tokenizers.Sequence([pieces, as_bytes])


def config(settings: ScratchSettings, tokenizer: Any) -> Any:
    return LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=settings.width,
        intermediate_size=2 * settings.width,
        num_hidden_layers=settings.layers,
        num_attention_heads=settings.heads,
        max_position_embeddings=32768,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )


def model(settings: ScratchSettings, config: Any) -> Any:
    """The weights come from numpy's legacy generator, whose stream no release will change."""
    built = LlamaForCausalLM(config)
    for name, weight in built.named_parameters():
        if weight.ndim == 2:
            generator = np.random.RandomState(derive(settings.seed, name) % 2**32)
            values = generator.normal(0, 0.5 * settings.width**-0.5, weight.shape)
            weight.detach().copy_(torch.from_numpy(values))
    return built
