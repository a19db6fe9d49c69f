"""What the maze and Sokoban share: four moves, and hints made of them."""

from typing import Literal

from mage_pl import ConfigError
from mage_plugins.envs.shared.hints import steps_given

Hints = Literal["shown", "played"]
Plan = str  # the first letter of each move

MOVES = {"u": "up", "d": "down", "l": "left", "r": "right"}
_LETTERS = {name: letter for letter, name in MOVES.items()}


def steps(columns: int) -> dict[str, int]:
    """What each move adds to a cell's number, where cells are numbered by rows."""
    return {"u": -columns, "d": columns, "l": -1, "r": 1}


def spelt(plan: Plan) -> str:
    return ", ".join(MOVES[letter] for letter in plan)


def read_moves(reply: str, most: int) -> Plan:
    """The comma-separated moves of a reply; none if it holds anything else, or too many."""
    words = [word.strip(" \t\r\n*_`\"'.!").casefold() for word in reply.split(",", most)]
    if len(words) > most or not all(word in _LETTERS for word in words):
        return ""
    return "".join(_LETTERS[word] for word in words)


def hinted(plan: Plan, share: float, hints: Hints) -> tuple[Plan, str]:
    """The moves to make for the agent, and what to add to its first observation."""
    given = plan[: steps_given(len(plan), share)]
    if hints == "played" or not given:
        return given, ""
    return "", f"\nHint: start with {spelt(given)}"


def require_span(owner: object, field: str, low: int, high: int) -> None:
    least, most = getattr(owner, field)
    if not low <= least <= most <= high:
        raise ConfigError(
            f"{field} must be [least, most], from {low} to {high}, got [{least}, {most}]"
        )
