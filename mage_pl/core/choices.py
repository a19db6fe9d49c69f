"""Constrained decoding: the one rule that samplers and the trainer must share."""

from functools import lru_cache

from mage_pl.core.messages import Tokens


@lru_cache(4096)
def allowed_after(choices: tuple[Tokens, ...], prefix: Tokens) -> Tokens:
    """The tokens that keep a reply among its choices; none once it is one of them."""
    size = len(prefix)
    return tuple(sorted({c[size] for c in choices if len(c) > size and c[:size] == prefix}))
