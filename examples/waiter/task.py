"""A guest will not name the drink that they want, and gives a clue once they are served."""

from typing import Any

CLUES = {
    "tea": "It is made from leaves.",
    "coffee": "It is made from beans.",
    "juice": "It is made from fruit.",
    "milk": "It comes from a cow.",
}


def served(completions: list[str], drink: list[str], **kwargs: Any) -> list[tuple[float, str]]:
    """A reward, and feedback that the agent reads when it reflects."""
    pairs = zip(completions, drink, strict=True)
    return [(float(reply.strip().lower() == wanted), CLUES[wanted]) for reply, wanted in pairs]
