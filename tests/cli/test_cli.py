"""The command line: configs, flags, plugins, and mistakes."""

import codecs
import json
import subprocess
import sys
from pathlib import Path

import pytest
import toys
import yaml
from helpers import ROOT, read_rollouts

from mage_pl.config import interpolation, layers
from mage_pl.model import loading


def under(name):
    """What a shipped config that is only a part is stacked on."""
    if name.startswith("panels/"):
        return ["--config", name.replace("panels/", "games/")]
    is_whole = "env" in layers.stack(layers.load(name)).get("data", {})
    return [] if is_whole else ["--config", "kuhn_tiny"]


@pytest.fixture
def printed(mage):
    return lambda *args: yaml.safe_load(mage("fit", *args, "--print_config").out)


@pytest.mark.parametrize("name", sorted(layers.shipped()))
def test_every_shipped_config_resolves_and_prints_the_same_again(mage, name):
    first = mage("fit", *under(name), "--config", name, "--print_config").out
    Path("printed.yaml").write_text(first)
    assert mage("fit", "--config", "printed.yaml", "--print_config").out == first


def test_configs_stack_interpolate_and_yield_to_flags(printed):
    Path("a.yaml").write_text(
        "extends: kuhn_tiny\ndata: {groups: 3, group_size: 5}\n"
        "model: {optimizer: {lr: [[0, 1e-6], ['${trainer.max_steps}', 0]]}}\n"
    )
    Path("b.yaml").write_text(
        "data:\n  groups: ${.group_size}\nrun: {keep_rollouts: '${model.rollout.episodes}'}\n"
    )
    tree = printed(
        "--data.group_size=4", "-c", "a.yaml", "--config", "b.yaml", "--trainer.max_steps", 7
    )
    assert (tree["data"]["groups"], tree["data"]["group_size"]) == (4, 4)
    assert tree["model"]["optimizer"]["lr"] == [[0, 1e-6], [7, 0]]
    assert tree["run"]["keep_rollouts"] == 3


def test_a_plugin_is_picked_by_name_and_another_forgets_its_fields(printed):
    tiny = ["--config", "kuhn_tiny"]
    assert printed(*tiny, "--model.normalizer", "GRPO")["model"]["normalizer"] == {
        "name": "grpo",
        "divide_by_std": True,
        "group_by": ["task"],
    }
    changed = printed(*tiny, "--model.normalizer.step_weight", 0.5, "--data.env.seats", "[1]")
    assert changed["model"]["normalizer"]["step_weight"] == 0.5
    assert changed["data"]["env"] == {
        "name": "kuhn",
        "seats": [1],
        "max_turns": 6,
        "reward_scale": 5,
        "note_of": "result",
    }


def test_text_in_a_config_stays_text(mage):
    words = ["\\${x}", "007", "1e3", "no", "{a}", "é"]
    Path("a.yaml").write_text(
        json.dumps({"extends": "kuhn_tiny", "model": {"policy": {"scratch": {"words": words}}}})
    )
    Path("b.yaml").write_text(mage("fit", "--config", "a.yaml", "--print_config").out)
    stored = interpolation.resolve(layers.stack(layers.load("b.yaml")))
    assert stored["model"]["policy"]["scratch"]["words"] == ["${x}", *words[1:]]


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "  \r\n\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("cp1252"),
    ],
)
def test_a_config_reads_the_same_however_it_was_saved(printed, encode, monkeypatch):
    text = "extends: kuhn_tiny\nmodel:\n  policy:\n    scratch: {words: [café]}\n"
    Path("clean.yaml").write_text(text, encoding="utf-8")
    Path("my café.yaml").write_bytes(encode(text))
    monkeypatch.setenv("HOME", str(Path.cwd()))
    assert printed("--config", "~/my café.yaml") == printed("--config", "clean.yaml")


NEGATIVE = "[{name: a, weight: -1, player: random}, {name: b, weight: 2, player: random}]"
MISTAKES = [
    (["--model.normalizer", "gigp"], "unknown normalizer 'gigp'; did you mean 'gigpo'?"),
    (["--data.env", "khun"], "did you mean 'kuhn'?"),
    (["--data.env", "zzz"], "choose from: alfworld, bandit"),
    (["--data.env.seat", "[0]"], "data.env.seat: unknown key 'seat'; did you mean 'seats'?"),
    (["--model.loss.entrpy", "1"], "did you mean 'entropy'?"),
    (
        ["--trainer.max_step", "1"],
        "trainer.max_step: unknown key 'max_step'; did you mean 'max_steps'?",
    ),
    (["--modle.memory", "none"], "did you mean 'model'?"),
    (["--data.groups", "many"], "data.groups must be a whole number, got 'many'"),
    (["--data.groups", "2.5"], "data.groups must be a whole number"),
    (["--data.groups", "true"], "data.groups must be a whole number"),
    (["--data.groups", "0"], "groups must be above 0"),
    (["--data.group_size", "1"], "group_size must be at least 2"),
    (["--data", "3"], "data must be a mapping"),
    (["--model.rollout", "3"], "model.rollout must be a mapping"),
    (["--model.rollout.start", "new"], "must be one of same, fresh"),
    (["--model.rollout.temperature", ".nan"], "temperature must be above 0"),
    (["--model.normalizer.step_weight", "-1"], "step_weight must not be negative"),
    (["--model.loss.kl", "-0.1"], "kl must be finite and not negative"),
    (["--model.optimizer.lr", "[[3, 1], [2, 1]]"], "rising steps"),
    (["--model.objective.gamma_step", "1.5"], "gamma_step must be from 0 to 1"),
    (["--data.population.opponents", NEGATIVE], "opponents[0]: weight must not be negative"),
    (["--data.population.opponents", "[]"], "at least one"),
    (["--data.population.opponents", "[{name: a}]"], "opponents[0].player is required"),
    (["--data.population", "null"], "needs opponents"),
    (["--data.env", "tictactoe"], "'conservative' cannot play tic_tac_toe"),
    (["--data.groups", "${nowhere}"], "data.groups: Interpolation key 'nowhere' not found"),
    (["--trainer.max_steps", "soon"], "trainer.max_steps"),
    (["--config", "kuhn_tiy"], "did you mean 'kuhn_tiny'?"),
    (["--config", "absent.yaml"], "absent.yaml does not exist"),
    (["--ckpt_path", "absent.ckpt"], "absent.ckpt does not exist"),
    (["--data.groups"], "--data.groups needs a value"),
    (["--seed_everything", "-1"], "seed_everything must be from 0"),
    (["--trainer.val_check_interval", "0"], "set trainer.limit_val_batches to 0"),
    (["stray"], "unexpected argument 'stray'"),
]
LATER_MISTAKES = [
    (
        ["--model.policy.name", "./absent"],
        "cannot load the model './absent': there is no such folder",
    ),
    (
        ["--model.policy.name", "nobody/no-such-model"],
        "cannot load the model 'nobody/no-such-model'",
    ),
    (["--model.policy.name", "not a name"], "cannot load the model 'not a name'"),
    (["--model.policy.name", "."], "cannot load the model '/"),
    (["--model.policy.lora.targets", "[q_prj]"], "no layer 'q_prj'; there are: down_proj"),
    (
        ["--model.memory", "none", "--model.warm_start.steps", "2"],
        "set model.warm_start.steps to 0",
    ),
    (["--trainer.precision", "64-true"], "must be 32-true or bf16-mixed"),
    (["--trainer.strategy", "dpp"], "invalid strategy name"),
    (["--trainer.gradient_clip_val", "1"], "set model.optimizer.max_grad_norm"),
    (["--trainer.accumulate_grad_batches", "2"], "set data.groups"),
    (["--trainer.val_check_interval", "0.5"], "val_check_interval"),
]


@pytest.mark.parametrize(
    ("flags", "message"),
    MISTAKES
    + LATER_MISTAKES
    + [(["--print_config", *flags], message) for flags, message in MISTAKES[:8]],
)
def test_a_mistake_exits_with_2_and_one_message_before_the_model_loads(
    mage, monkeypatch, flags, message
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(loading.Source, "load", lambda *_: pytest.fail("the model was loaded"))
    result = mage("fit", "--config", "kuhn_tiny", *flags, status=2)
    assert message in result.err
    assert result.err.count("mage: error: ") == 1
    assert not Path("checkpoints").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data:\n  groups: 1\n  groups: 2\n", "bad.yaml, line 3: the key `groups` is given twice"),
        ("data:\n  groups: [1\n", "bad.yaml, line 3"),
        ("- 1\n", "must hold a mapping"),
        ("12\n", "bad.yaml"),
        ("extends: bad.yaml\n", "extends itself"),
        ("version: 2\n", "needs a newer mage-pl"),
        ("", "no environment is set"),
    ],
)
def test_a_broken_config_file_is_named(mage, text, message):
    Path("bad.yaml").write_text(text)
    assert message in mage("fit", "--config", "bad.yaml", status=2).err


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("trainer:\n  max_step: 1", "trainer.max_step: unknown key 'max_step'; did you mean"),
        ("trainer:\n  max_steps: soon", "trainer.max_steps"),
        ("trainer:\n  max_epochs: 1", "set trainer.max_steps"),
        ("data:\n  groups: 0", "groups must be above 0"),
        ("model:\n  loss: {entrpy: 1}", "did you mean 'entropy'?"),
        ("model:\n  normalizer: gigp", "did you mean 'gigpo'?"),
        ("\nextend: kuhn_tiny", "did you mean 'extends'?"),
    ],
)
def test_print_config_names_the_line_of_a_mistake(mage, lines, message):
    Path("bad.yaml").write_text(f"extends: kuhn_tiny\n{lines}\n")
    error = mage("fit", "--config", "bad.yaml", "--print_config", status=2).err
    assert "bad.yaml, line 3: " in error and message in error


def test_leading_zeros_make_no_octal_number(printed):
    flags = "--seed_everything=010", "--trainer.max_steps=010", "--data.groups=010"
    tree = printed("--config", "kuhn_tiny", *flags, "--model.policy.scratch.words=[010]")
    assert tree["seed_everything"] == tree["trainer"]["max_steps"] == tree["data"]["groups"] == 10
    assert tree["model"]["policy"]["scratch"]["words"] == ["010"]


def test_help_and_unknown_commands(mage):
    assert "--model.loss.entropy" in mage("fit", "--help").out
    assert "validate" in mage("--help").out
    assert "did you mean 'fit'?" in mage("fitt", status=2).err


def test_lightnings_own_flags_and_callbacks_work(fit):
    fit(
        "run",
        "--trainer.callbacks+=ModelCheckpoint",
        "--trainer.callbacks.dirpath=extra",
        "--trainer.logger",
        "false",
    )
    assert len(list(Path("extra").glob("*.ckpt"))) == 1
    assert Path("run/last.ckpt").exists()
    assert not list(Path("run").rglob("events.*"))


def test_plugins_are_listed_by_kind_without_slow_imports():
    code = (
        "import sys, mage_pl.cli.main as c; c.main(['plugins'])\n"
        "assert not {'torch', 'pydantic', 'openai'} & set(sys.modules)"
    )
    out = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    ).stdout
    kinds = [line for line in out.splitlines() if not line.startswith(" ")]
    assert kinds == [
        "environments",
        "populations",
        "players",
        "normalizers",
        "curricula",
        "objectives",
        "memories",
        "losses",
        "samplers",
        "teachers",
    ]
    assert "  kuhn            Kuhn poker." in out
    assert "BROKEN" not in out


def test_a_strangers_plugin_trains_and_a_broken_one_breaks_only_its_own_runs(mage, fit, install):
    install(
        toys.ENTRY_POINTS + "[mage_pl.memories]\nlost = no_such_module:Memory\nnone = toys:Doors\n"
    )
    assert "BROKEN" in mage("plugins").out
    free = ["--model.rollout.action", "{format: plain, max_tokens: 4}", "--model.memory", "both"]
    free += [
        "--model.rollout.reflection",
        "{format: tagged, max_tokens: 4}",
        "--model.rollout.max_prompt_tokens",
        150,
    ]
    fit(
        "run",
        "--data.env",
        "corridor",
        "--data.env.length",
        3,
        "--data.population",
        "null",
        *free,
        steps=1,
    )
    turns = [turn for line in read_rollouts("run") for turn in line["turns"]]
    assert any("at 2" in turn["prompt"] for turn in turns)
    assert {turn["memos_dropped"] > 0 for turn in turns} == {True, False}
    assert (
        "No module named 'no_such_module'" in fit("other", "--model.memory", "lost", status=2).err
    )
    twice = fit("other", "--model.memory", "none", status=2).err
    assert "mage_plugins.memories:NoMemory and toys:Doors" in twice


def test_python_dash_m_is_the_same_command_with_the_same_status():
    done = subprocess.run(
        [sys.executable, "-m", "mage_pl", "fitt"], capture_output=True, text=True, cwd=ROOT
    )
    assert (done.returncode, done.stderr) == (
        2,
        "mage: error: unknown command 'fitt'; did you mean 'fit'?\n",
    )
