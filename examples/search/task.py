"""The documents name two towns for each person, and only one is where they live now."""

import re
from typing import Any


def found(completions: list[str], town: list[str], **kwargs: Any) -> list[tuple[float, str]]:
    """A reward, and feedback that tells only of the agent's own answer."""
    named = [" ".join(re.findall(r"\w+", reply)[:1]) for reply in completions]
    return [
        (1.0, f"It is {own}.") if own == wanted else (0.0, f"It is not {own}.")
        for own, wanted in zip(named, town, strict=True)
    ]
