"""What the adapters share: limits on a game's settings, and a terminal's colours in words."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from rich.color import ANSI_COLOR_NAMES, Color
from rich.style import Style
from rich.text import Text

from mage_pl import ConfigError

_MAX_ACTIONS = 1_000_000
_SIDE = re.compile(
    r"(?i)(?:(?:board|grid|map|maze|room|world|num|n)_?)?"
    r"(?:size|side|rows|cols|columns|height|width|shape)|dim_room|desc|board|grid|map"
)
_COLOURS = {number: name.replace("_", " ") for name, number in ANSI_COLOR_NAMES.items()}
_EFFECTS = ("bold", "dim", "italic", "underline", "blink", "reverse", "strike")


def require_seats(seats: Sequence[int], players: int) -> None:
    every = list(range(players))
    if not seats or sorted(seats) != [seat for seat in every if seat in seats]:
        raise ConfigError(f"seats must list one or more of {every}, got {list(seats)}")


def require_sides(
    game: str, settings: Mapping[str, Any], most: int, least: float = -math.inf
) -> None:
    """Refuse a board that is too large or small, going by the names that games give its sides."""
    for key, value in settings.items():
        if _SIDE.fullmatch(str(key)) and not least <= (side := _longest(value)) <= most:
            bound = f"at most {most}" if side > most else f"no fewer than {least}"
            raise ConfigError(f"{game}: a board may have {bound} rows and columns ({key})")


def require_actions(game: str, count: int) -> None:
    if not 0 <= count <= _MAX_ACTIONS:  # OpenSpiel's count may overflow
        raise ConfigError(f"{game}: a game may have at most {_MAX_ACTIONS:,} distinct actions")


def _longest(value: Any) -> float:
    """Of a number, of a pair of numbers, or of a map's rows."""
    if isinstance(value, list | tuple):
        return max([len(value), *(len(v) if isinstance(v, str) else _longest(v) for v in value)])
    return value if isinstance(value, int | float) else 0


def unpainted(text: str) -> str:
    """Coloured text becomes `[blue: R]`. On red, as toy worlds mark the player, it is `[R]`."""
    if "\x1b" not in text:
        return text
    painted = Text.from_ansi(text)
    looks = [""] * len(painted)
    for start, end, style in painted.spans:
        looks[start:end] = [_look(style)] * (end - start)
    cells = (("" if c == "\n" else look, c) for look, c in zip(looks, painted.plain, strict=True))
    pieces = []
    for look, run in groupby(cells, lambda cell: cell[0]):
        piece, label = "".join(c for _, c in run), "" if look == "on red" else f"{look}: "
        pieces.append(f"[{label}{piece}]" if look else piece)
    return "".join(pieces)


def _look(style: Style | str) -> str:
    style = Style.parse(style) if isinstance(style, str) else style
    words = [effect for effect in _EFFECTS if getattr(style, effect)]
    for lead, colour in (("", style.color), ("on ", style.bgcolor)):
        words += [lead + _name(colour)] if colour and not colour.is_default else []
    return " ".join(words)


def _name(colour: Color) -> str:
    return colour.name if colour.number is None else _COLOURS.get(colour.number, colour.name)
