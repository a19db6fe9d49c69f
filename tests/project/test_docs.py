"""Runs the code and commands that the docs show. Blocks marked `sh` need a model or a server."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, read_rollouts

import mage_pl
from mage_pl.config.trees import dotted, leaves
from mage_pl.core.plugins import KINDS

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


def test_every_name_hook_and_key_in_the_docs_exists(mage):
    def rows(page, after, until):
        text = (ROOT / "docs" / page).read_text().partition(after)[2].partition(until)[0]
        return [line.split("|")[1:-1] for line in text.splitlines() if re.match(r"\|.*`", line)]

    def named(*cells):
        return re.findall(r"`([\w.]+)`", " ".join(cells))

    names = {name for row in rows("guides/python.md", "| Purpose", "\n\n") for name in named(*row)}
    assert names == set(mage_pl.__all__)

    source = "".join(path.read_text() for path in (ROOT / "mage_pl").rglob("*.py"))
    kinds = rows("guides/plugins.md", "| Kind | Config key", "\n\n")
    assert len(kinds) == len(KINDS)
    for kind, _, group, *hooks in kinds:
        kind = getattr(mage_pl, named(kind)[0])
        assert named(group) == [f"mage_pl.{KINDS[kind].group}"]
        lacking = [h for h in named(*hooks) if not (hasattr(kind, h) or h in names)]
        assert all(f"def {hook}(" in source for hook in lacking)  # of a protocol of its own

    tree = yaml.safe_load(mage("fit", "--config=kuhn_quickstart", "--print_config").out)
    known = {dotted(key[:n]) for key, _ in leaves(tree) for n in range(1, len(key) + 1)}
    for start, end, section in (
        ("## Keys", "###", ""),
        ("### `model.policy`", "###", "model.policy."),
        ("### `model.rollout`", "###", "model.rollout."),
        ("### `model.loss`", "###", "model."),
    ):
        keys = {
            section + k for row in rows("reference/configs.md", start, end) for k in named(row[0])
        }
        assert keys and keys - {"plugins", "model.policy.chat_options"} <= known
