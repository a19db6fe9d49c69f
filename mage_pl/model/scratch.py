"""A small random Llama and its tokenizer, for runs that download nothing.

Checkpoints depend on the token ids, the template and the initial weights here: never change them.
"""

from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from mage_pl.core.chance import derive
from mage_pl.core.settings import ScratchSettings

NAME = "scratch"
_TEMPLATE = (
    "{% for m in messages %}"
    "{{ m.content }}{{ '<|reply|>' if m.role == 'user' else '<|end|>' }}"
    "{% endfor %}"
)


def tokenizer(settings: ScratchSettings) -> Any:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    bytewise = Tokenizer(models.BPE({symbol: i for i, symbol in enumerate(alphabet)}, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    bytewise.decoder = decoders.ByteLevel()
    bytewise.add_special_tokens(["<|end|>", "<|reply|>"])
    bytewise.add_tokens(settings.words)
    return PreTrainedTokenizerFast(
        tokenizer_object=bytewise, eos_token="<|end|>", pad_token="<|end|>", chat_template=_TEMPLATE
    )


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
