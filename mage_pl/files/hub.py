"""Models from the Hugging Face hub."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any


def cache_first(read: Callable[..., Any], **offline: Any) -> Any:
    """A cached model needs no network: without one, asking the hub takes minutes to fail."""
    with suppress(OSError, ValueError):
        return read(local_files_only=True, **offline)
    return read()
