"""Makes a config's paths mean the same from any folder, and after its project has moved."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mage_pl.config.trees import Key, Tree, rewritten

_FIELDS = {"path", "adapter", "adapter_dir", "demonstrations"}
_NO_PATHS = {"", "scratch", "expert"}


def names_a_path(key: Key) -> bool:
    if key[:1] == ("plugins",) or key == ("model", "policy", "name"):
        return True
    return key[:1] in (("data",), ("model",)) and key[-1] in _FIELDS


def anchored(tree: Tree, folder: Path, escape: Callable[[str], str] = str) -> Tree:
    """With each path that exists as seen from `folder` given in full."""
    home = folder.absolute()
    return _replaced(tree, lambda path: os.path.join(home, os.path.expanduser(path)), escape)


def moved(tree: Tree, old: str | None, new: Path) -> Tree:
    """For a run that was in the folder `old`: the paths of what has come along with it."""
    if not old or not os.path.isabs(old) or Path(old) == new:
        return tree
    return _replaced(
        tree, lambda path: os.path.isabs(path) and os.path.join(new, os.path.relpath(path, old))
    )


def _replaced(
    tree: Tree, candidate: Callable[[str], str | bool], escape: Callable[[str], str] = str
) -> Tree:
    def change(key: Key, value: Any) -> Any:
        if not (isinstance(value, str) and value not in _NO_PATHS and names_a_path(key)):
            return value
        path = candidate(value)
        exists = os.path.isdir if key[-1] == "name" else os.path.exists
        return escape(os.path.abspath(path)) if isinstance(path, str) and exists(path) else value

    return dict(rewritten(tree, change))
