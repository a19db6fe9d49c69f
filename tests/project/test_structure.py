"""The rules of the layout, and the wheel."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT

import mage_pl


def test_the_first_folders_import_no_torch_and_plugins_load_only_when_used():
    folders = "core", "files", "config", "rollout", "evaluation", "algorithm"
    paths = [path for folder in folders for path in (ROOT / "mage_pl" / folder).glob("[!_]*.py")]
    assert len(paths) > 20
    code = (
        f"import sys, {', '.join(f'mage_pl.{path.parent.name}.{path.stem}' for path in paths)}\n"
        "mage_pl.plugin(mage_pl.Normalizer, 'gigpo')\n"
        "heavy = 'torch', 'lightning', 'transformers', 'mage_plugins.'\n"
        "print(sorted(name for name in sys.modules if name.startswith(heavy)))"
    )
    out = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    ).stdout
    assert out == "['mage_plugins.normalizers']\n"


def test_the_core_never_imports_a_plugin():
    paths = list((ROOT / "mage_pl").rglob("*.py"))
    assert len(paths) > 20
    assert [p for p in paths if re.search(r"(from|import) mage_plugins", p.read_text())] == []


@pytest.mark.parametrize("name", mage_pl.__all__)
def test_every_public_name_exists_and_is_in_the_docs(name):
    assert getattr(mage_pl, name) is not None
    assert f"`{name}`" in (ROOT / "docs/guides/python.md").read_text()


def test_the_wheel_holds_everything_and_works_with_no_extra_and_no_checkout():
    homes = {
        "mage_pl": "mage_pl",
        "plugins/mage_plugins": "mage_plugins",
        "configs": "mage_pl/configs",
    }
    for folder in homes:  # a copy, so that the build leaves nothing in the checkout
        shutil.copytree(
            ROOT / folder, Path("source") / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    shipped = ["checkpoints/__init__.py", "checkpoints/kuhn.ckpt"]
    Path("source/checkpoints").mkdir()
    for name in ("pyproject.toml", "README.md", "LICENSE", *shipped):
        shutil.copy(ROOT / name, Path("source") / name)
    expected = {f"mage_pl/{name}" for name in shipped} | {
        f"{home}/{path.relative_to(Path('source') / folder).as_posix()}"
        for folder, home in homes.items()
        for path in (Path("source") / folder).rglob("*.*")
    }
    build = "-m pip wheel --quiet --no-deps --no-build-isolation --no-index ./source"
    subprocess.run([sys.executable, *build.split()], check=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if "dist-info" not in name} == expected
        wheel.extractall("installed")
    subprocess.run([sys.executable, "-c", FROM_THE_WHEEL], check=True, input=b"")
    assert "<svg" in Path("report.html").read_text()


FROM_THE_WHEEL = """
import os, sys
sys.path.insert(0, os.path.abspath("installed"))
sys.meta_path = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
extras = "alfworld bm25s gymnasium math_verify reasoning_gym sentence_transformers textarena trl"
sys.modules.update(dict.fromkeys(extras.split()))
from mage_pl.cli import main as cli
from mage_pl.config import layers as config
assert "installed" in cli.__file__ and "installed" in str(config.shipped()["kuhn_tiny"])
for command in (
    "plugins",
    "fit --config kuhn_tiny --trainer.max_steps 1 --trainer.default_root_dir run",
    "test --ckpt_path run",
    "report run",
    "play --ckpt_path run",
    "play --print_config",
):
    assert cli.main(command.split()) == 0, command
"""
