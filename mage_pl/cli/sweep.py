"""`mage sweep`: trains and tests every arm with every seed, then writes a table and a report."""

import hashlib
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from mage_pl.cli import main as cli
from mage_pl.config import layers, registry
from mage_pl.config.sections import Config
from mage_pl.config.sweep import Sweep, run_folder
from mage_pl.core.errors import ConfigError, RunError
from mage_pl.files import atomic
from mage_pl.files.printing import printable, show
from mage_pl.report import page, sweep_results

_DONE = ".swept"  # holds the digest of the settings that were trained and tested
_LOG = "log.txt"


@dataclass(frozen=True)
class _Run:
    name: str
    folder: Path
    flags: list[str]
    digest: str
    several_ranks: bool

    @property
    def is_done(self) -> bool:
        """With other settings it is not: `fit` then trains further, or refuses the folder."""
        mark = self.folder / _DONE
        tested = (self.folder / "test.json").exists()
        return tested and mark.exists() and mark.read_bytes() == self.digest.encode()


def command(path: Path, root: Path | None, workers: int) -> None:
    if workers < 1:
        raise ConfigError(f"--workers must be at least 1, got {workers}")
    sweep, root = Sweep.read(path), root or Path("checkpoints", path.stem).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        runs = _runs(sweep, path, root, Path(scratch))
        todo = [run for run in runs if not run.is_done]
        show(f"{len(todo)} of {len(runs)} runs to go, in {root}")
        with _locked(root):
            failed = _work(todo, workers)
    if failed:
        logs = "".join(f"\n  {run.folder / _LOG}" for run in failed)
        raise RunError(f"{len(failed)} of {len(runs)} runs failed; the same command goes on:{logs}")
    page.write([run.folder for run in runs], root / "report.html")
    show(f"\n{sweep_results.write(sweep, root)}\n\nWrote table.md and report.html in {root}")


def _runs(sweep: Sweep, path: Path, root: Path, scratch: Path) -> list[_Run]:
    """Seed by seed, so that a sweep that is cut short has all arms. Each arm is checked first."""
    arms = {}
    for number, arm in enumerate(sweep.arms):
        flags = []
        for position, layer in enumerate(sweep.layers(arm, path.parent)):
            file = scratch / f"{number}_{position}.yaml"
            file.write_text(yaml.safe_dump(layer, sort_keys=False))
            flags.append(f"--config={file}")
        try:
            with registry.temporary_files():  # two arms may bring plugins of the same name
                trainer = Config.of(flags).trainer
                settings = repr(layers.stack(layers.read_command_line(flags).layers))
        except ConfigError as error:
            cause = re.sub(rf"\S*{re.escape(scratch.name)}\S+, line \d+: ", "", str(error))
            raise ConfigError(f"{path}, arm '{arm}': {cause}") from error
        several = trainer["devices"] != 1 or trainer.get("strategy", "auto") != "auto"
        arms[arm] = flags, hashlib.sha256(settings.encode()).hexdigest(), several
    runs = []
    for seed in sweep.seeds:
        for arm, (flags, digest, several) in arms.items():
            folder = run_folder(root, arm, seed)
            own = [f"--seed_everything={seed}", f"--model.policy.scratch.seed={seed}"]
            own.append(f"--trainer.default_root_dir={folder}")
            runs.append(_Run(f"{arm}, seed {seed}", folder, flags + own, digest, several))
    return runs


@contextmanager
def _locked(root: Path) -> Iterator[None]:
    with ExitStack() as held:
        try:
            root.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(root / ".lock", timeout=0))
        except Timeout:
            raise ConfigError(f"{root} is in use by another command") from None
        except OSError as error:
            raise ConfigError(f"cannot write in {root}: {error.strerror}") from error
        yield


def _work(runs: Sequence[_Run], workers: int) -> list[_Run]:
    """Each command has a process, forked from one that has imported torch. Gives the failures."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mage_pl.cli.lightning_cli"])
    threads = {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // workers, 1))}
    variables = (threads if workers > 1 else {}) | dict(os.environ)
    waiting, failed = deque((run, "fit", 0.0) for run in runs), []
    passed_on = 0
    running: dict[Any, tuple[Any, _Run, str, float]] = {}
    with _stops() as stops:
        while running or (waiting and not stops):
            while waiting and len(running) < workers and not stops:
                run, name, spent = waiting.popleft()
                process = context.Process(target=_command, args=(name, run, variables))
                process.start()
                running[process.sentinel] = process, run, name, time.monotonic() - spent
            if len(stops) > passed_on:  # `fit` saves its step first, unless it is asked twice
                passed_on = len(stops)
                for process, *_ in running.values():
                    (process.terminate if passed_on == 1 else process.kill)()
            for sentinel in wait(list(running), timeout=0.2):
                process, run, name, start = running.pop(sentinel)
                process.join()
                spent = time.monotonic() - start
                if process.exitcode and not stops:
                    failed.append(run)
                    show(f"{run.name}: `mage {name}` failed. {_last_words(run)}")
                elif name == "fit":
                    waiting.appendleft((run, "test", spent))
                elif not process.exitcode:
                    atomic.write_text(run.folder / _DONE, run.digest)
                    show(f"{run.name}: done in {spent:.0f} s")
    if stops:
        show("Stopped. The same command goes on from here.")
        sys.exit(128 + stops[0])
    return failed


@contextmanager
def _stops() -> Iterator[list[int]]:
    """The signals that have asked us to stop."""
    received: list[int] = []
    numbers = signal.SIGINT, signal.SIGTERM
    before = [signal.signal(n, lambda number, frame: received.append(number)) for n in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def _command(name: str, run: _Run, variables: dict[str, str]) -> None:
    import torch

    os.environ.clear()
    os.environ.update(variables)
    run.folder.mkdir(parents=True, exist_ok=True)
    with (run.folder / _LOG).open("a") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    if run.several_ranks:  # Lightning starts the other ranks by repeating the command line
        os.execv(sys.executable, [sys.executable, "-m", "mage_pl", name, *run.flags])
    if (threads := variables.get("OMP_NUM_THREADS", "")).isdigit():
        torch.set_num_threads(int(threads))
    sys.exit(cli.main([name, *run.flags]))


def _last_words(run: _Run) -> str:
    """Our error message, or else the log's last line."""
    log = run.folder / _LOG
    text = log.read_bytes()[-2000:].decode(errors="replace").strip() if log.is_file() else ""
    latest = text.rpartition("Run folder: ")[2]
    return printable(latest.rpartition("mage: error: " if "mage: error: " in latest else "\n")[2])
