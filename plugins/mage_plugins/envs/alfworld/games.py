"""Finds ALFWorld's games, and deals them into splits."""

import json
from functools import cache
from pathlib import Path

from mage_pl import ConfigError, Split
from mage_pl.support import read_text
from mage_plugins.envs.shared.unusable import Unusable

PREFIXES = {
    "pick": "pick_and_place_simple",
    "look": "look_at_obj_in_light",
    "clean": "pick_clean_then_place_in_recep",
    "heat": "pick_heat_then_place_in_recep",
    "cool": "pick_cool_then_place_in_recep",
    "pick_two": "pick_two_obj_and_place",
}
_GAME = "game.tw-pddl"
_FOLDERS = ("train", "valid_train", "valid_seen", "valid_unseen")
_PARTS = ("pddl_domain", "grammar", "pddl_problem")


@cache
def games(path: Path, split: Split, types: tuple[str, ...], test_games: str) -> tuple[Path, ...]:
    """A split's games. A single game stands in every split, whatever its type."""
    for game in (path, path / _GAME):
        if game.is_file():
            _read(game)
            return (game,)
    root = _root(path)
    found = _listed(root / test_games) if split == "test" else _training(root)[split]
    prefixes = tuple(PREFIXES[name] for name in types)
    return tuple(game for game in found if game.parents[1].name.startswith(prefixes))


def _root(path: Path) -> Path:
    for root in (path / "json_2.1.1", path):
        if any(next((root / name).glob(f"*/*/{_GAME}"), None) for name in _FOLDERS):
            return root
    raise ConfigError(
        f"no ALFWorld games in {path}: it should hold json_2.1.1/train/TASK/TRIAL/{_GAME}. "
        "Fetch them with `alfworld-download --data-dir data/alfworld`, "
        "and name their folder with --data.env.path"
    )


def _training(root: Path) -> dict[Split, list[Path]]:
    """`train` and `valid_train`; with only one of them, a part of it is held out."""
    train, validation = _listed(root / "train"), _listed(root / "valid_train")
    if not (train and validation):
        both = train or validation
        validation = both[1 :: max(4, len(both) // 128)]
        train = sorted(set(both) - set(validation))
    return {"train": train, "validation": validation}


@cache
def _listed(folder: Path) -> list[Path]:
    found, read, unusable = [], 0, Unusable("games")
    for game in sorted(folder.glob(f"*/*/{_GAME}")):
        if not any(word in str(game.relative_to(folder)) for word in ("movable", "Sliced")):
            with unusable.catching():
                found += [game] * (_read(game).get("solvable") is True)
                read += 1
    unusable.settle(read)
    return found


def _read(game: Path) -> dict[str, object]:
    try:
        data = json.loads(read_text(game))
    except json.JSONDecodeError as error:
        raise ConfigError(f"{game}, line {error.lineno}: bad JSON: {error.msg}") from error
    except RecursionError:
        raise ConfigError(f"{game}: the JSON is nested too deeply") from None
    if not isinstance(data, dict) or not (
        data.keys() >= set(_PARTS) or data.get("solvable") is False
    ):
        raise ConfigError(f"{game} is not an ALFWorld game, which has {', '.join(_PARTS)}")
    return data
