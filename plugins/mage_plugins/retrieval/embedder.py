"""Finds the texts that are nearest in meaning, with a sentence embedding model."""

import threading
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

from mage_pl import ConfigError
from mage_pl.support import cache_first, import_extra, user_path

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
_CACHED_TEXTS = 8192
_MAX_CHARACTERS = 4000
_lock = threading.Lock()  # a tokenizer serves one thread at a time


@cache
def load(name: str) -> Any:
    """On the CPU, so that it takes no memory from the policy."""
    library = import_extra("sentence_transformers", "embeddings")
    place = str(user_path(name)) if name.startswith("~") else name
    read = partial(library.SentenceTransformer, place, device="cpu", trust_remote_code=False)
    try:
        return cache_first(read, model_kwargs={"adapter_kwargs": {"local_files_only": True}})
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot load the embedding model '{name}': {error}") from error


def nearest(name: str, query: str, texts: Sequence[str], count: int) -> list[int]:
    """The indices of the `count` nearest by cosine, nearest first. Of equals, the later leads."""
    if len(texts) < 2:
        return list(range(len(texts)))
    with _lock:
        target, *others = (_embed(name, clipped(t, _MAX_CHARACTERS)) for t in (query, *texts))
    scores = [float(target @ other) for other in others]
    return sorted(range(len(texts)), key=lambda i: (scores[i], i), reverse=True)[:count]


def clipped(text: str, limit: int) -> str:
    """Its start and its end, if it is longer than `limit`."""
    return text if len(text) <= limit else f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"


@lru_cache(maxsize=_CACHED_TEXTS)
def _embed(name: str, text: str) -> Any:
    """One at a time: in a padded batch, its last digits would depend on the other texts."""
    return load(name).encode(text, normalize_embeddings=True, show_progress_bar=False)
