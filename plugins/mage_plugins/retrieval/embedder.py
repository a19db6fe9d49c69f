"""Turns texts into vectors, with a sentence embedding model."""

import threading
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


def embed(name: str, text: str) -> Any:
    """A vector of length 1."""
    with _lock:
        return _embed(name, clipped(text, _MAX_CHARACTERS))


def clipped(text: str, limit: int) -> str:
    """Its start and its end, if it is longer than `limit`."""
    return text if len(text) <= limit else f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"


@lru_cache(maxsize=_CACHED_TEXTS)
def _embed(name: str, text: str) -> Any:
    """One at a time: in a padded batch, its last digits would depend on the other texts."""
    return load(name).encode(text, normalize_embeddings=True, show_progress_bar=False)
