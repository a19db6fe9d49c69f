"""Plugins from files, `mage plugins`, `mage new`, `mage check`, and the page that teaches them."""

import io
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, read_rollouts
from runs import finish, started

from mage_pl import Environment, Population, plugin, support
from mage_pl.config import layers, registry
from mage_pl.testing import check_plugin

BROKEN = ("--plugin", ROOT / "tests/broken.py")
FOUR_KINDS = ("environment", "population", "normalizer", "curriculum")


def write_curriculum(path, name="EasyFirst"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(
        "from dataclasses import dataclass\nfrom mage_pl import Curriculum\n"
        "@dataclass\nclass Base(Curriculum):\n    pace: float | None = 0.5\n"
        f"@dataclass\nclass {name}(Base):\n    'Takes it slowly.'\n"
        "    def choose(self, draw, step):\n        return draw()\n"
    )


def test_a_files_plugins_are_listed_and_described_for_one_command(mage):
    write_curriculum("mine.py")
    listed = mage("plugins", "--plugin", "mine.py").out
    assert "  easy_first      Takes it slowly." in listed
    assert "  base " not in listed
    shown = mage("plugins", "easy_first", "--plugin", "mine.py").out
    assert re.search(r"pace +float \| None +0.5", shown)
    assert "--plugin FILE.py" in mage("plugins", "easy_first", status=2).err


def test_a_name_is_shown_in_each_of_its_kinds(mage):
    out = mage("plugins", "local").out
    assert "local: normalizer" in out
    assert re.search(r"local: sampler.*cache_tokens +int +16384", out, re.S)
    assert re.search(r"order +list\[int\] +required", mage("plugins", "cell_order").out)


def test_a_config_names_files_beside_itself():
    write_curriculum("a ${b}/one.py", "One")
    write_curriculum("two.py", "Two")
    Path("a ${b}/base.yaml").write_text("plugins: [one.py]\nseed_everything: 1")
    with registry.temporary_files():
        args = ["--plugin", "two.py", "--config", "a ${b}/base.yaml", "--plugin=./two.py"]
        line = layers.read_command_line(args)
    assert line.plugins == [str(Path(path).resolve()) for path in ("a ${b}/one.py", "two.py")]
    assert layers.stack(line.layers) == {"seed_everything": 1}


def test_two_of_one_name_break_only_their_own_runs(mage):
    write_curriculum("mine.py", "Uniform")
    out = mage("check", "uniform", "--plugin", "mine.py", status=1).out
    assert "mine.py:Uniform and mage_plugins.curricula.uniform:Uniform" in out
    mage("plugins", "gigpo", "--plugin", "mine.py")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\nimport no_such_module", "mine.py, line 2 fails to import: ModuleNotFoundError"),
        ("def (", "SyntaxError"),
        ("raise SystemExit", "fails to import"),
        ("x = 1", "defines no plugin"),
        (None, "cannot read"),
    ],
)
def test_a_file_that_gives_no_plugins_is_named(mage, source, message):
    if source:
        Path("mine.py").write_text(source)
    assert message in mage("plugins", "--plugin", "mine.py", status=2).err


def test_the_four_main_kinds_are_generated_installed_tested_and_trained_with(
    mage, monkeypatch, request
):
    names = [f"my_{kind}" for kind in FOUR_KINDS]
    for kind, name in zip(FOUR_KINDS, names, strict=True):
        mage("new", kind, name)
    pip = "-m pip install --quiet --no-deps --no-build-isolation --no-index --target site"
    subprocess.run([sys.executable, *pip.split(), *(f"./{name}" for name in names)], check=True)
    alone = {"PYTHONPATH": str(Path("site").absolute()), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    with started("-m", "pytest", "--import-mode=importlib", *names, **alone) as tests:
        assert "4 passed" in finish(tests)
    monkeypatch.syspath_prepend(alone["PYTHONPATH"])
    registry._entries.cache_clear()
    request.addfinalizer(registry._entries.cache_clear)
    for name in names:
        short = ("--trainer.max_steps=1", "--data.groups=2", "--data.validation.tasks=2")
        mage(
            "fit", f"--config={name}/{name}.yaml", f"--trainer.default_root_dir=run/{name}", *short
        )
        assert f"name: {name}\n" in Path(f"run/{name}/config.yaml").read_text()
        assert read_rollouts(f"run/{name}")


@pytest.mark.parametrize(
    ("kind", "name"),
    [("player", "a_b"), ("memory", "memo"), ("objectives", "no"), ("sampler", "engine_2")],
)
def test_the_other_kinds_are_generated_too_whatever_their_names(mage, kind, name):
    mage("new", kind, name)
    check_plugin(name, "--plugin", f"{name}/{name}_plugin.py", "--config", f"{name}/{name}.yaml")


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("enviroment", "x", "did you mean 'environment'"),
        ("environment", "../x", "lower-case words"),
        ("environment", "kuhn", "exists already"),
        ("environment", "taken", "exists already"),
    ],
)
def test_new_refuses_and_writes_nothing(mage, kind, name, message):
    Path("taken").mkdir()
    assert message in mage("new", kind, name, status=2).err
    assert [path.name for path in Path().rglob("*")] == ["taken"]


@pytest.mark.parametrize(
    ("name", "check", "words"),
    [
        ("unfinished", "is a dataclass", "lacks these methods: play"),
        ("undecorated", "is a dataclass", "no config can set level"),
        ("no_generator", "plays", "is no generator"),
        ("no_outcome", "plays", "returned None"),
        ("numbered_actions", "plays", "actions is (1, 2)"),
        ("nan_reward", "plays", "reward is nan"),
        ("global_draws", "same seed", "global generator of `random`"),
        ("global_seed", "same seed", "global generator of `random`"),
        ("own_generator", "same seed", "became"),
        ("state_on_self", "episodes in play", "not on `self`"),
        ("state_in_class", "copies", "not in the class"),
        ("tells_secret", "its text", "the secret 'code"),
        ("names_opponent", "its text", "opponent's name"),
        ("trusts_isdigit", "any reply", "ValueError"),
        ("gamble", "stalling", "has no `forfeit`"),
        ("mild_forfeit", "stalling", "pays -0.5, and losing pays -1"),
        ("pays_nonsense", "stalling", "pays 0.5, and losing pays 0"),
        ("hides_size", "is a dataclass", "`size` of HidesSize hides the hook"),
        ("quits_early", "plays", "SystemExit"),
        ("overlapping", "its splits", "task 1 of train plays just as task 0 of test"),
        ("ignores_hints", "its hints", "task.hint"),
        ("unwinnable", "its expert", "won no episode"),
        ("closes_once", "closes", "IndexError"),
        pytest.param(
            *("leaves_process", "closes", "left the process"),
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs /proc"),
        ),
        ("cheater", "makes legal moves", "illegal move 99"),
        ("counts_moves", "same seed", "`lineup`"),
        ("drifting", "validation and test", "became"),
        ("twins", "trains", "a name of its own"),
        ("amnesiac", "resumes", "load_state_dict"),
        ("fancy_state", "its state", "state_dict()['seen'] is a Counter"),
        ("peeking", "trains", "test split"),
        ("one_for_each_member", "trains", "one number for each of its turns"),
        ("divides_by_zero", "takes equal outcomes", "ZeroDivisionError"),
        ("favours_the_first", "the order", "reversed"),
        ("bare_strings", "recalls", "Memo(title, text)"),
        ("one_notebook", "meta-episodes in play", "Episode.kept"),
        ("forgets_reflections", "gives a finite", "reflections included"),
        ("overruns", "answers each", "max_tokens 4"),
    ],
)
def test_a_broken_plugin_is_told_what_is_wrong_and_how_to_mend_it(mage, name, check, words):
    flags = ["--config", "kuhn_tiny"] if name == "names_opponent" else []
    out = mage("check", name, *BROKEN, *flags, status=1).out
    failures = re.findall(r"FAIL  (.*)\n +What: (.+)\n +Mend: (.+)", out)
    assert any(title.startswith(check) and words in what + mend for title, what, mend in failures)
    assert len(failures) == 1 or name in ("state_in_class", "closes_once"), out


@pytest.mark.parametrize("name", ["sound", "disjoint"])
def test_a_sound_plugin_passes_beside_broken_ones(mage, name):
    assert "ok    its expert wins" in mage("check", *BROKEN, name).out


def test_a_forfeit_as_low_as_a_loss_passes(mage):
    assert "ok    stalling" in mage("check", *BROKEN, "gamble", "--data.env.forfeit=-1").out


def test_the_guides_game_for_two_is_checked_against_a_random_opponent(mage):
    page = (ROOT / "docs/guides/plugins.md").read_text().partition("## A game for two")[2]
    code, settings = re.findall(r"^```\w+\n(.*?)^```", page, re.S | re.M)[:2]
    Path("pennies.py").write_text(code)
    Path("pennies.yaml").write_text(settings)
    mage("check", "pennies", "--plugin=pennies.py")
    mage("check", "copycat", "--config=pennies.yaml")


def test_a_population_may_measure_against_an_opponent_of_no_weight(mage):
    assert "ok    trains" in mage("check", *BROKEN, "benched").out


@pytest.mark.parametrize(("name", "joins"), [("league", "snapshot"), ("exploiter", "response")])
def test_the_check_plays_against_those_that_join_a_population(mage, monkeypatch, name, joins):
    def update(self, groups):
        if any(group.task.opponent_name.startswith(joins) for group in groups):
            raise KeyError("met a newcomer")

    monkeypatch.setattr(registry.load(Population, name), "update", update)
    assert "met a newcomer" in mage("check", name, status=1).out


def test_the_guide_names_every_helper():
    page = (ROOT / "docs/guides/plugins.md").read_text()
    assert [name for name in support.__all__ if not re.search(f"`{name}[`(]", page)] == []


def test_the_helper_takes_an_instance_and_raises():
    with registry.temporary_files():
        registry.add_file(BROKEN[1])
        sound, leaky = plugin(Environment, "sound"), plugin(Environment, "tells_secret")
    check_plugin(sound)
    with pytest.raises(AssertionError, match=r"(?s)TellsSecret.*What: .*secret.*Mend: "):
        check_plugin(leaky)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["khun"], "did you mean 'kuhn'"),
        (["kuhn", "--kind", "memory"], "is no memory"),
        (["kuhn", "--data.env.seats", "[2]"], "seats must"),
        (["math", "--data.env.path", "nowhere"], "nowhere"),
    ],
)
def test_a_callers_mistake_is_not_a_failed_check(mage, args, message):
    assert message in mage("check", *args, status=2).err


def test_the_docs_lead_to_an_agent_that_uses_its_memory(mage, monkeypatch):
    blocks = re.findall(
        r"^```\w+\n(.*?)^```", (ROOT / "docs/guides/plugins.md").read_text(), re.S | re.M
    )
    code, settings, commands = blocks[:3]
    assert (code + settings + commands).count("\n") < 40
    Path("doors.py").write_text(code)
    Path("doors.yaml").write_text(settings)
    monkeypatch.setattr("sys.stdin", io.StringIO("2\n"))
    for command in commands.splitlines():
        mage(*shlex.split(command)[1:])
    panel = json.loads(Path("doors-run/test.json").read_text())["panels"]["in_domain"]
    assert panel["episodes"][1]["reward"]["mean"] > 0.95
    assert (
        max(panel["episodes"][0]["reward"]["high"], panel["no_memory"][1]["reward"]["high"]) < 0.5
    )

    saved = yaml.safe_load(Path("doors-run/config.yaml").read_text())
    assert saved["plugins"] == [str(Path("doors.py").resolve())]
    assert "--plugin" in mage("test", "--ckpt_path", "doors-run/last.ckpt", status=2).err

    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "doors", raising=False)
    exec(blocks[-1] + "test_doors()", {})
    del sys.modules["doors"]
