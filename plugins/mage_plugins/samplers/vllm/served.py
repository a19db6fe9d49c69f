"""Which model a server that we did not start runs."""

import re
from typing import Any

from mage_pl.support import user_path


def base_models(answer: Any) -> dict[str, str]:
    """For what the server loaded, what it calls that. An adapter has a parent."""
    bases = [model for model in answer.get("data", ()) if not model.get("parent")]
    return {str(model.get("root") or model["id"]): str(model["id"]) for model in bases}


def same_model(ours: str, theirs: str) -> bool:
    """A copy of a model from the hub, or of a folder that is not here, goes by its own name."""
    cached = r".*/models--([^/]+?)--([^/]+)/snapshots/[^/]+/?"
    first, second = (user_path(re.sub(cached, r"\1/\2", name)) for name in (ours, theirs))
    if first.is_dir() and second.is_dir():
        return first.samefile(second)
    if any(path.is_dir() or path.is_absolute() for path in (first, second)):
        return first.resolve().name.casefold() == second.resolve().name.casefold()
    return str(first).casefold() == str(second).casefold()
