"""Which folder a command uses, and whether `fit` may continue what is in it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mage_pl.config import interpolation, layers, paths, secrecy
from mage_pl.config.comparing import differences
from mage_pl.config.sections import Config
from mage_pl.config.trees import Key, Tree, dotted, rewritten
from mage_pl.core.errors import ConfigError
from mage_pl.files.documents import outwards
from mage_pl.files.text import read_text, user_path
from mage_pl.model import checkpoint
from mage_pl.model.checkpoint import BEST, LAST

_SHIPPED = "kuhn.ckpt"


def find_checkpoint(command: str, given: Tree) -> Path | None:
    """`--ckpt_path`; or else, for any command but `fit`, the last one in the run's folder.

    With neither, and no game, `play` takes the shipped one.
    """
    trainer = given.get("trainer")
    root = trainer.get("default_root_dir") if isinstance(trainer, dict) else None
    if given.get("ckpt_path") is not None:
        path = _path(given, "ckpt_path")
        if given["ckpt_path"] in ("last", "best") and root is not None and not path.exists():
            path = _path(given, "trainer.default_root_dir") / f"{path.name}.ckpt"
            return path if path.exists() or command != "fit" else None
        return checkpoint.locate(path)
    if command != "fit" and root is not None:
        return _newest(_path(given, "trainer.default_root_dir"))
    env = data.get("env") or {} if isinstance(data := given.get("data"), dict) else {}
    if command == "play" and isinstance(env, dict) and "name" not in env:
        return Path(str(files("mage_pl.checkpoints") / _SHIPPED))
    return None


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
    folder: Path, given: Path | None, new: Config, complete: Callable[[Tree], Tree]
) -> Path | None:
    """The checkpoint that `fit` starts from: the folder's own if it has one, else the one given.

    `complete` fills a stored config's missing keys with today's defaults.
    """
    own, saved_config = _newest(folder), folder / layers.RUN_FILE
    if given and own and given.parent.resolve() == folder.resolve() and given.name != own.name:
        raise ConfigError(
            f"{folder} holds a run. Leave out --ckpt_path to resume it, or give "
            f"--trainer.default_root_dir a new folder to start from {given}"
        )
    if saved_config.exists() and not read_text(saved_config).startswith(layers.RUN_HEADER):
        raise ConfigError(f"the run would overwrite {saved_config}; use a new folder")
    start = own or given
    saved: dict[str, Any] = checkpoint.read(start) if start else {"global_step": 0}
    # A run that failed before it stored anything has no claim on its folder.
    if own or any(folder.glob("rollouts/*.jsonl")):
        _require_same(folder, saved[checkpoint.SECTION] if own else None, new, complete)
    if start and "optimizer_states" not in saved:
        raise ConfigError(f"{start} is slim: with no optimizer state, it cannot be trained further")
    done, wanted = saved["global_step"], new.tree["trainer"]["max_steps"]
    if 0 <= wanted < done:
        raise ConfigError(f"trainer.max_steps is {wanted}, and {start} is already at step {done}")
    return start


def require_free(folder: Path, start: str | Path | None) -> None:
    """A script's `fit` must resume the run in its folder, if there is one."""
    if (own := _newest(folder)) and not (start and Path(start).resolve() == own.resolve()):
        raise ConfigError(
            f'{folder} holds a run, whose checkpoints this one would replace. Pass ckpt_path="'
            f'{own.stem}" to resume it, or give the trainer another default_root_dir'
        )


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


def _newest(folder: Path) -> Path | None:
    return next((folder / name for name in (LAST, BEST) if (folder / name).exists()), None)


def _path(tree: Tree, key: str) -> Path:
    return user_path(str(interpolation.select(tree, key))).absolute()


def _require_same(
    folder: Path, ours: dict[str, Any] | None, new: Config, complete: Callable[[Tree], Tree]
) -> None:
    """Secrets may change, and so may the place of files whose digests the checkpoint holds."""
    present: dict[Key, Any] = {}
    rewritten(new.tree, lambda key, value: present.setdefault(key, value))

    def restored(key: Key, value: Any) -> Any:
        return present.get(key) if value == secrecy.WITHHELD else value

    if ours and ours["config"]:
        old = interpolation.literal(rewritten(ours["config"], restored))
    elif not ours and (folder / layers.RUN_FILE).exists():
        old = layers.stack(layers.load(str(folder / layers.RUN_FILE)))
    else:
        raise ConfigError(f"{folder} holds a run that `mage fit` did not start; use a new folder")
    known = [("model", "policy")] if ours and "base" in ours else []
    known += [("data", "env")] if ours and ours.get("data") else []
    placed = [dotted(key) for key in present if key[:2] in known and paths.names_a_path(key)]
    old = complete({key: value for key, value in old.items() if key != "plugins"})
    secret = {dotted(key) for key in new.from_variables}
    changes = [
        f"  {key}" + ("" if secret.intersection(outwards(key)) else f": {was!r} -> {now!r}")
        for key, was, now in differences(old, new.tree, apart_from=["trainer.max_steps", *placed])
    ]
    if changes:
        heading = f"{folder} holds a run with another config; use a new folder, or undo these:"
        raise ConfigError("\n".join([heading, *changes]))
