"""`mage try`."""

import io
from pathlib import Path

import pytest
import yaml
from helpers import read_rollouts

from mage_pl.config import sections

GAMES = '''
from dataclasses import dataclass
from pathlib import Path
from mage_pl import Environment, Observation, Outcome

@dataclass
class Echo(Environment):
    """Pays 1 a step, and ends at `stop`. It has test tasks only."""

    greeting: str = "Hello"
    max_turns: int = 3
    reward_scale: float = 10.0

    def size(self, split):
        return 1 if split == "test" else 0

    def rules(self, task):
        return f"{self.greeting}, {task.split}"

    def play(self, task, start, luck):
        said = yield Observation("Speak")
        while said != "stop":
            said = yield Observation(f"I heard {said}", reward=1.0, forfeit=-5.0)
        return Outcome("Bye", 0.5, True)

    def close(self):
        Path("closed").touch()
'''
ECHO = ("--plugin", "games.py", "--data.env", "echo")


@pytest.fixture
def attempt(mage, monkeypatch):
    Path("games.py").write_text(GAMES)

    def run(typed, *flags, status=0):
        data = typed if isinstance(typed, bytes) else typed.encode()
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        result = mage("try", *flags, status=status)
        return result.err if status else result.out

    return run


def test_it_shows_the_prompts_that_training_records(attempt, fit):
    flags = ("--data.env.seats", "[0]", "--model.rollout.list_actions", "true")
    fit("run", *flags, steps=1)
    turns = [turn for line in read_rollouts("run") for turn in line["turns"]]
    recorded = {turn["prompt"].removesuffix("<|reply|>") for turn in turns}
    shown = set()
    for seed in range(6):
        out = attempt("bet\n", "--config", "kuhn_tiny", *flags, "--seed_everything", seed)
        prompt, _, end = out.rpartition("\n\n")
        shown.add(prompt)
        won, chips = "You won" in end, end.split("You ")[1].split()[1]
        result = f"reward={chips} success=true" if won else f"reward=-{chips} success=false"
        assert out.splitlines()[-1] == result
    assert len(shown) > 1
    assert shown <= recorded


def test_its_defaults_are_those_of_fit(mage):
    full = yaml.safe_load(mage("fit", "--data.env=maze", "--print_config").out)
    assert set(full) - {"plugins"} == set(sections.defaults())
    for section in ("data", "model", "run", "trainer"):
        ours = sections.defaults()[section]
        assert section == "trainer" or set(ours) == set(full[section]) - {"env"}
        for key in ours.keys() - {"env"}:
            theirs = full[section][key]
            if key == "loss":
                theirs["policy"] = theirs["policy"]["name"]
            assert ours[key] == (theirs["name"] if isinstance(ours[key], str) else theirs), key


@pytest.mark.parametrize("form", ["tagged", "boxed", "plain", "bare"])
def test_actions_are_typed_bare_or_wrapped(attempt, form):
    out = attempt("one\r\n<action>stop</action>", *ECHO, "--model.rollout.action.format", form)
    assert "Hello, test\n" in out
    assert "I heard one\n" in out
    assert out.endswith("Bye\nreward=1.5 success=true\n")
    assert Path("closed").exists()


def test_the_input_or_the_turns_may_run_out(attempt):
    assert attempt("", *ECHO).endswith("\nreward=0 success=false\n")
    assert attempt("a\nb\n", *ECHO).endswith("\nreward=2 success=false\n")
    assert attempt("a\nb\nc\n", *ECHO).endswith("You ran out of turns.\nreward=-2 success=false\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("end", ["\r\n", "\r", "  \n\n"])
def test_input_reads_the_same_however_it_was_saved(attempt, encoding, end):
    out = attempt(f"café{end}stop{end}".encode(encoding), *ECHO)
    assert "I heard café\n" in out
    assert out.endswith("Bye\nreward=1.5 success=true\n")


def test_an_endless_line_is_refused(attempt):
    assert "more than 1,000,000 bytes" in attempt("x" * 1_000_001, *ECHO, status=2)


def test_braces_and_markup_stay_text(attempt):
    text = "{0} {a} ${x} %s [bold]b[/bold] [/x] :smile: <b>&amp;</b> <|im_end|>"
    assert f"I heard {text}\n" in attempt(f"{text}\nstop\n", *ECHO)


def test_control_characters_stay_text_and_bad_bytes_are_refused(attempt):
    assert "standard input is not text in" in attempt(b"\x81\nstop\n", *ECHO, status=2)
    out = attempt(b"\x1b[2J\x00\nstop\n", *ECHO)
    assert "I heard \\x1b[2J\\x00\n" in out
    assert "\x1b" not in out


def test_interpolations_see_the_defaults(attempt):
    greeting = "n=${model.rollout.episodes}x${data.group_size}"
    assert "n=3x8, test" in attempt("", *ECHO, f"--data.env.greeting={greeting}")


def test_a_mix_plays_one_of_its_parts(attempt):
    parts = "[{name: a, env: echo}, {name: b, env: {name: echo, greeting: Hi}}]"
    flags = ("--plugin", "games.py", "--data.env", "mix", "--data.env.parts", parts)
    outs = [attempt("stop\n", *flags, "--seed_everything", seed) for seed in range(6)]
    assert {out.partition(",")[0] for out in outs} == {"Hello", "Hi"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "no environment is set"),
        (
            ("--config", "kuhn_tiny", "--data.evn.seats", "[0]"),
            "data.evn: unknown key 'evn'; did you mean 'env'",
        ),
        (("--data.env", "kuhn"), "needs opponents"),
        (("--config", "small/math", "--data.env.path", "nowhere"), "nowhere"),
        (("--config",), "needs a value"),
    ],
)
def test_mistakes_are_named(attempt, flags, message):
    assert message in attempt("", *flags, status=2)
