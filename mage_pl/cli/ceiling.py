"""`mage ceiling`: the exact values of Kuhn poker against a pool that a file describes."""

import difflib
from pathlib import Path
from typing import Any

from mage_pl.config import registry, schema
from mage_pl.core.environment import Environment, Opponent, Player
from mage_pl.core.errors import ConfigError, unknown
from mage_pl.files import documents

_DIGITS = 8
_MEANINGS = {
    "uniform": "moving at random",
    "no_memory": "the best with no memory",
    "fresh_deals": "the best with memory, and a new deal in each hand",
    "same_deal": "the best with memory, and one deal in every hand",
    "knows_opponent": "the best when told who the opponent is",
}


def solve(pool: Path, episodes: int, seat: int) -> dict[str, Any]:
    """Chips in the last of `episodes` hands, for each kind of knowledge."""
    if episodes < 1:
        raise ConfigError(f"--episodes must be at least 1, got {episodes}")
    opponents = _read_pool(pool)
    ceilings = schema.plugin(Environment, "kuhn", seats=[seat]).ceilings(opponents, episodes, False)
    if ceilings is None:
        raise ConfigError(
            f"{episodes} hands against a pool of {len(opponents)} is too large to solve exactly; "
            "ask for fewer hands (5 at most) or fewer opponents"
        )
    values = {name: round(value, _DIGITS) + 0.0 for name, value in ceilings.others.items()}
    return {"seat": seat, "episodes": episodes, **values}


def table(values: dict[str, Any]) -> str:
    rows = (f"  {name:<16}{values[name]:+.4f}  {meaning}" for name, meaning in _MEANINGS.items())
    return "\n".join([f"Chips in hand {values['episodes']}, from seat {values['seat']}:", *rows])


def _read_pool(path: Path) -> list[Opponent]:
    document = documents.read(path)
    entries, key = document.value, ""
    if isinstance(entries, dict):
        key = "opponents"
        if key not in entries and (near := difflib.get_close_matches(key, entries, 1)):
            raise ConfigError(f"{document.places[near[0]]}: {unknown('key', near[0], [key])}")
        entries = entries.get(key)
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise ConfigError(
            f"{path} must hold a list of opponents, each with weight, open, after_pass, "
            "after_bet and after_pass_bet"
        )
    places = {"opponents" + k.removeprefix(key): place for k, place in document.places.items()}
    with documents.locating([places]):
        opponents = [_opponent(entry, f"opponents[{n}]") for n, entry in enumerate(entries)]
    if not any(opponent.weight > 0 for opponent in opponents):
        raise ConfigError(f"{path} needs at least one opponent with a weight above 0")
    return opponents


def _opponent(entry: dict[str, Any], key: str) -> Opponent:
    kind = registry.load(Player, "kuhn_table")
    schema.require_known(entry, ["name", "weight", *schema.defaults(kind)], key)
    table = {k: v for k, v in entry.items() if k not in ("name", "weight")}
    player = schema.read_object(kind, table, key)[0]
    weight = schema.read(float, entry.get("weight", 1.0), f"{key}.weight")[0]
    with schema.blaming(key):
        return Opponent(str(entry.get("name")), player, weight)
