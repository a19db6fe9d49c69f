import gc
import importlib
import os
import signal
from dataclasses import dataclass

import pytest
from helpers import ROOT
from hypothesis import settings

from mage_pl.cli import main
from mage_pl.config import registry

gc.set_threshold(50_000)  # as `mage` does, but before the tests import torch
# A shell's background job ignores Ctrl-C, and so would the processes that tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


_SLOWEST_FIRST = "parallel", "shipped", "resume", "benchmark", "alfworld", "vllm", "structure"


def pytest_collection_modifyitems(items):
    """Workers take whole files in this order, and so end at about the same time."""
    rank = {f"test_{name}": number for number, name in enumerate(_SLOWEST_FIRST)}
    items.sort(key=lambda item: rank.get(item.path.stem, len(rank)))


@dataclass
class Result:
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test has a folder of its own, and leaves no seed or rank in the environment."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("secrets.randbits", lambda bits: 1)  # the deal of `mage play`
    before = dict(os.environ)
    os.environ["MAGE_CACHE"] = str(tmp_path / "cache")
    on_sigterm = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, on_sigterm)
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def mage(capsys):
    """Runs the command in this process, and checks its exit status."""

    def run(*args, status=0):
        capsys.readouterr()
        try:
            code = main.main([str(arg) for arg in args])
        except SystemExit as stop:
            code = stop.code
        result = Result(code, *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def fit(mage):
    """Trains `kuhn_tiny` in a folder."""

    def run(folder, *flags, steps=2, status=0):
        place = ["--trainer.default_root_dir", folder, "--trainer.max_steps", steps]
        small = ["--data.validation.tasks", 16]
        return mage("fit", "--config", "kuhn_tiny", *place, *small, *flags, status=status)

    return run


@pytest.fixture
def shared():
    """Finds a file of outside data, which is not part of the repository."""

    def find(name):
        path = ROOT.parent / "shared" / name
        if not path.exists():
            pytest.skip(f"needs ../shared/{name}")
        return path

    return find


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes entry points visible, as an installed package's would be."""

    def add(entry_points, name="stranger"):
        info = tmp_path / "site" / f"{name}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(entry_points)
        monkeypatch.syspath_prepend(info.parent)
        importlib.invalidate_caches()
        registry._entries.cache_clear()
        return info.parent

    yield add
    registry._entries.cache_clear()
