"""What a model's config says of long sequences. A short probe could not show it."""

import math
import re
from collections.abc import Iterator
from typing import Any

from torch import nn

_WINDOW = re.compile("(window|window_size|attention_chunk_size|index_topk)$")


def context(model: Any) -> float:
    """The most tokens that it has positions for. RoBERTa's begin after its padding's."""
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    for name, table in model.named_modules():
        if name.endswith("position_embeddings") and isinstance(table, nn.Embedding):
            positions -= 0 if table.padding_idx is None else table.padding_idx + 1
    return positions if positions > 0 else math.inf


def switch(model: Any) -> float:
    """The length past which all of a sequence is placed differently, as LongRoPE does."""
    config = model.config.get_text_config()
    sizes = [
        table.get("original_max_position_embeddings") or config.max_position_embeddings
        for table in _tables(config.to_dict())
        if table.get("rope_type") == "longrope" or table.get("long_mscale")
    ]
    return min(sizes, default=math.inf)


def window(model: Any) -> float:
    """The longest sequence in which every layer is sure to see all that went before."""
    tables = _tables(model.config.get_text_config().to_dict())
    sizes = [size for table in tables for key, size in table.items() if _WINDOW.search(str(key))]
    return min((size for size in sizes if type(size) is int and size > 0), default=math.inf)


def counts_columns(model: Any) -> bool:
    """Whether its attention goes by a key's place in the cache, which padding would move."""
    config = model.config.get_text_config()
    return bool(getattr(config, "attention_chunk_size", None)) or any(
        "compress" in kind for kind in getattr(config, "layer_types", None) or ()
    )


def _tables(value: Any) -> Iterator[dict[Any, Any]]:
    if isinstance(value, dict):
        yield value
        for inner in value.values():
            yield from _tables(inner)
