"""Runs the code and commands that the docs show. Blocks marked `sh` need a model or a server."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, read_rollouts

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(page, language):
    lines = "".join(blocks(page, language)).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("mage ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_configs_and_links_work(mage, install, page):
    if page.name == "CONTRIBUTING.md":
        groups = tomllib.loads(blocks(page, "toml")[0])["project"]["entry-points"]
        site = install("".join(f"[{g}]\n{k} = {v}\n" for g in groups for k, v in groups[g].items()))
        (site / "doors.py").write_text(blocks(page, "python")[0])
    for code in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code)
    for command in commands(page, "bash"):
        mage(*command)
    for command in commands(page, "sh"):
        mage(*command, "--print_config")
    for text in blocks(page, "yaml"):
        Path("shown.yaml").write_text(text)
        mage("fit", "--config", "shown.yaml", "--print_config")
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
    if page.name == "CONTRIBUTING.md":
        (run,) = Path("checkpoints").iterdir()
        assert "behind 4" in str(read_rollouts(run))


def test_the_python_example():
    names = {}
    exec("".join(blocks(ROOT / "docs/guides/python.md", "python")), names)
    assert names["move"] in ("check", "bet") and names["agent"].notes == [names["note"]]
    assert names["model"].results["in_domain"]["meta_episodes"] == 32
    assert Path("run/last.ckpt").exists()


def test_every_key_is_documented(mage):
    def keys(tree):
        for key, value in tree.items():
            yield key
            yield from keys(value) if isinstance(value, dict) else ()

    tree = yaml.safe_load(mage("fit", "--config=kuhn_quickstart", "--print_config").out)
    del tree["trainer"]
    words = set(
        re.findall(
            r"\w+", " ".join(re.findall(r"`[^`\n]+`", "".join(p.read_text() for p in PAGES)))
        )
    )
    assert set(keys(tree)) - words == set()
