"""The limits on input. docs/reference/input.md lists them."""

from pathlib import Path

from mage_pl.core.errors import ConfigError

MAX_CONFIG_BYTES = 2**20
MAX_TEXT_BYTES = 2**28
MAX_TABLE_BYTES = 2**31
MAX_DEPTH = 32
MAX_VALUES = 20_000
MAX_REPLY_CHARACTERS = 1_000_000


def require_size(path: Path, size: int, limit: int | None) -> None:
    if limit and size > limit:
        raise ConfigError(f"{path} is too large: the limit for such a file is {limit >> 20:,} MiB")
