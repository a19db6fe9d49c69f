"""Which folder a command uses, and whether `fit` may continue what is in it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mage_pl.config import interpolation, layers
from mage_pl.config.comparing import differences
from mage_pl.core.errors import ConfigError
from mage_pl.files.text import read_text, user_path
from mage_pl.model import checkpoint
from mage_pl.model.checkpoint import BEST, LAST

_SHIPPED = "kuhn.ckpt"
_STORED_TRAINER_KEYS = ("max_steps", "val_check_interval", "precision")


def find_checkpoint(command: str, given: interpolation.Tree) -> Path | None:
    """`--ckpt_path`; or else, for any command but `fit`, the last one in the run's folder.

    With neither, and no game, `play` takes the shipped one.
    """
    trainer = given.get("trainer")
    root = trainer.get("default_root_dir") if isinstance(trainer, dict) else None
    if given.get("ckpt_path") is not None:
        return checkpoint.locate(_path(given, "ckpt_path"))
    if command != "fit" and root is not None:
        last = _path(given, "trainer.default_root_dir") / LAST
        return last if last.exists() else None
    env = data.get("env") or {} if isinstance(data := given.get("data"), dict) else {}
    if command == "play" and isinstance(env, dict) and "name" not in env:
        return Path(str(files("mage_pl.checkpoints") / _SHIPPED))
    return None


def stored_layers(path: Path | None) -> list[interpolation.Tree]:
    """A checkpoint's config, less all that could run code, write elsewhere or call a server."""
    stored = checkpoint.section(checkpoint.read(path)).get("config") if path else None
    if not stored:
        return []
    kept = {key: stored[key] for key in ("seed_everything", "data", "model", "run")}
    kept["trainer"] = {key: stored["trainer"][key] for key in _STORED_TRAINER_KEYS}
    safe = {"model": {"policy": {"trust_remote_code": False}}}
    return [interpolation.literal(_without_servers(kept)), safe]


def _without_servers(value: Any) -> Any:
    """Opponents have samplers too."""
    if isinstance(value, dict):
        return {k: "local" if k == "sampler" else _without_servers(v) for k, v in value.items()}
    return [_without_servers(item) for item in value] if isinstance(value, list) else value


def choose_folder(command: str, given: str | None, start: Path | None, name: str | None) -> Path:
    if given is not None:
        folder = user_path(given).absolute()
        if any(path.exists() and not path.is_dir() for path in (folder, *folder.parents)):
            raise ConfigError(f"trainer.default_root_dir: {folder} is not a folder")
        return folder
    if start and command != "fit":
        return start.parent
    stem = f"checkpoints/{name or 'run'}-{datetime.now():%Y%m%d-%H%M%S}"
    folders = (Path(stem + (f"-{n}" if n > 1 else "")).absolute() for n in count(1))
    return next(folder for folder in folders if not folder.exists())


def starting_point(
    folder: Path,
    given: Path | None,
    new: interpolation.Tree,
    complete: Callable[[interpolation.Tree], interpolation.Tree],
) -> Path | None:
    """The checkpoint that `fit` starts from: the folder's own if it has one, else the one given."""
    last, saved_config = folder / LAST, folder / layers.RUN_FILE
    if given and given.parent.resolve() == folder.resolve() and given.name != LAST:
        raise ConfigError(
            f"{folder} holds a run. Leave out --ckpt_path to resume it, or give "
            f"--trainer.default_root_dir a new folder to start from {given}"
        )
    if saved_config.exists() and not read_text(saved_config).startswith(layers.RUN_HEADER):
        raise ConfigError(f"the run would overwrite {saved_config}; use a new folder")
    # A run that failed before it stored anything has no claim on its folder.
    if last.exists() or (folder / BEST).exists() or any(folder.glob("rollouts/*.jsonl")):
        old = {key: value for key, value in _config_of_run(folder).items() if key != "plugins"}
        _require_same(folder, complete(old), new)
    start = last if last.exists() else given
    saved = checkpoint.read(start) if start else {"global_step": 0}
    if start and "optimizer_states" not in saved:
        raise ConfigError(f"{start} is slim: with no optimizer state, it cannot be trained further")
    done, wanted = saved["global_step"], new["trainer"]["max_steps"]
    if 0 <= wanted < done:
        raise ConfigError(f"trainer.max_steps is {wanted}, and {start} is already at step {done}")
    return start


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep a second `fit` out. The system releases the lock however this process ends."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise ConfigError(f"{folder} is in use by another `mage fit`") from None
    except OSError as error:
        raise ConfigError(f"cannot write in {folder}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()


def _config_of_run(folder: Path) -> interpolation.Tree:
    if (folder / LAST).exists():
        if stored := checkpoint.section(checkpoint.read(folder / LAST)).get("config"):
            return dict(interpolation.literal(stored))
    elif (folder / layers.RUN_FILE).exists():
        return layers.stack(layers.load(str(folder / layers.RUN_FILE)))
    raise ConfigError(f"{folder} holds a run that `mage fit` did not start; use a new folder")


def _path(tree: interpolation.Tree, key: str) -> Path:
    return user_path(str(interpolation.select(tree, key))).absolute()


def _require_same(folder: Path, old: interpolation.Tree, new: interpolation.Tree) -> None:
    found = differences(old, new, apart_from=["trainer.max_steps"])
    changes = [f"  {key}: {was!r} -> {now!r}" for key, was, now in found]
    if changes:
        heading = f"{folder} holds a run with another config; use a new folder, or undo these:"
        raise ConfigError("\n".join([heading, *changes]))
