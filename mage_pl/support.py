"""Helpers for plugins. This module is public, and the built-in plugins use no others."""

from mage_pl.algorithm.credit import Discount, discounted_returns, paid_at_episode_ends
from mage_pl.config.registry import plugin_function
from mage_pl.config.schema import changed
from mage_pl.core.chance import derive, uniform
from mage_pl.core.choices import allowed_after
from mage_pl.core.environment import require_drawable
from mage_pl.core.errors import import_extra, unknown
from mage_pl.core.messages import Tokens
from mage_pl.files.atomic import cache_folder, new_folder
from mage_pl.files.documents import unique_keys
from mage_pl.files.hub import cache_first
from mage_pl.files.limits import MAX_TABLE_BYTES, require_size
from mage_pl.files.text import open_text, read_text, user_path
from mage_pl.rollout.replies import last_boxed, without_markdown
from mage_pl.rollout.tasks import prepare
from mage_pl.rollout.toolbox import MAX_CALLS, Toolbox, awaited

__all__ = [
    "MAX_CALLS",
    "MAX_TABLE_BYTES",
    "Discount",
    "Tokens",
    "Toolbox",
    "allowed_after",
    "awaited",
    "cache_first",
    "cache_folder",
    "changed",
    "derive",
    "discounted_returns",
    "import_extra",
    "last_boxed",
    "new_folder",
    "open_text",
    "paid_at_episode_ends",
    "plugin_function",
    "prepare",
    "read_text",
    "require_drawable",
    "require_size",
    "uniform",
    "unique_keys",
    "unknown",
    "user_path",
    "without_markdown",
]
