"""Every reader, on files as people save them, on mistakes, and past the limits."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mage_pl import ConfigError, Environment, Memory
from mage_pl.cli import ceiling
from mage_pl.config import interpolation, layers, registry, schema
from mage_pl.config.schema import plugin
from mage_pl.config.sections import Config
from mage_pl.files import documents
from mage_pl.files import text as files
from mage_plugins.envs.shared import parquet, table
from mage_plugins.envs.sokoban.level_files import read_levels
from mage_plugins.envs.webshop import sources
from mage_plugins.envs.webshop.entries import entries

TABLE = (
    "open: [0, 0, 1]\n  after_pass: [0, 0, 1]\n  after_bet: [0, 0, 1]\n  after_pass_bet: [0, 0, 1]"
)
LEVEL = "#####\n#@$.#\n#####\n"
PLUGIN = """from dataclasses import dataclass
from mage_pl import Memory
@dataclass
class Mine(Memory):
    "Café"
    def recall(self, episodes):
        return []
"""


def read_pool(path):
    return [(o.name, o.weight) for o in ceiling._read_pool(files.user_path(path))]


def read_problems(path):
    env = plugin(Environment, "math", path=path, test_only=True)
    return [(problem.text, problem.answer) for problem in env._splits["test"]]


def read_plugin(path):
    with registry.temporary_files():
        registry.add_file(path)
        return registry.summary(Memory, "mine")


def levels(path):
    found = [level for split in read_levels(files.user_path(path)).values() for level in split]
    return sorted((level.room.columns, level.boxes.bit_count()) for level in found)


READERS = {
    "config.yaml": (
        "a: café\nb: |\n  text\nc: [1e-6, 007]\n",
        lambda path: [{**layer, "b": layer["b"].strip()} for layer in layers.load(path)],
        [{"a": "café", "b": "text", "c": [1e-6, "007"]}],
    ),
    "pool.yaml": (f"- name: café\n  weight: 1e-6\n  {TABLE}\n", read_pool, [("café", 1e-6)]),
    "set.jsonl": ('{"problem": "café", "answer": "007"}\n', read_problems, [("café", "007")]),
    "set.json": ('[\n{"problem": "café", "answer": 2.50}\n]', read_problems, [("café", "2.50")]),
    "set.csv": ('Title\nProblem;ANSWER\n"café";007\n', read_problems, [("café", "007")]),
    "words.txt": (
        "Café\nrain\n",
        lambda path: plugin(Environment, "hangman", path=path, letters=4).words(),
        ("café", "rain"),
    ),
    "levels.xsb": (f"; café\n{LEVEL}\n######\n#@$ .#\n######\n", levels, [(5, 1), (6, 1)]),
    "shop.json": (
        '[\n{"name": "café"}\n]\n',
        lambda path: [value for _, _, value in entries(files.user_path(path), "[]")],
        [{"name": "café"}],
    ),
    "plugin.py": (PLUGIN, read_plugin, "Café"),
}
SAVED = {
    **{
        encoding: lambda text, encoding=encoding: text.encode(encoding)
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
    },
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "trailing spaces": lambda text: (text + "\n").replace("\n", "  \n").encode(),
    "a line of tabs": lambda text: (text + "\n\t\n").encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", READERS)
def test_every_reader_takes_every_form(monkeypatch, tmp_path, name, saved):
    text, read, expected = READERS[name]
    monkeypatch.setenv("HOME", str(tmp_path))
    Path(f"mes données {name}").write_bytes(SAVED[saved](text))
    assert read(f"~/mes données {name}") == expected


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("é\n\n".encode() + "é".encode("cp1252"), ", line 3: this line is not in UTF-8"),
        (b"PK\3\4...", " is not plain text"),
        ("abc".encode("utf-32"), " is not plain text"),
        *(
            (data, " is not text in UTF-8, UTF-16 or Windows-1252")
            for data in [
                "abc".encode("utf-16")[:-1],
                "a: 三个苹果\n".encode("gbk"),
                "a: 太郎はりんご\n".encode("cp932"),
                "a: Маша\n".encode("cp1251"),
                "a: pięć jabłek\n".encode("cp1250"),
            ]
        ),
    ],
)
def test_bytes_that_are_ambiguous_or_no_text_are_refused(tmp_path, name, data, cause):
    Path(name).write_bytes(data)
    with pytest.raises(ConfigError, match=name + cause):
        READERS[name][1](str(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("words.txt", "\ufeffcafé\n\ufeffrain\n\x1a", ("café", "rain")),
        ("set.csv", "Problem, set 1\nproblem,answer\na,1\n\ufeffproblem,answer\n", [("a", "1")]),
        ("set.csv", 'problem,answer\n "Say ""a"" , b" ,1\n', [('Say "a" , b', "1")]),
        ("levels.xsb", "".join(f"\t{row}\n" for row in LEVEL.split()), [(5, 1)]),
        ("levels.xsb", "5#|#@$.#|5#\n\n6#|#@$-.#|6#\n", [(5, 1), (6, 1)]),
        ("pool.yaml", f"- name: ${{x\n  {TABLE}", [("${x", 1)]),
        ("config.yaml", json.dumps({"b": "\U0001f600"}, indent="\t"), [{"b": "\U0001f600"}]),
    ],
)
def test_odd_but_clear_files(tmp_path, name, text, expected):
    Path(name).write_text(text, "utf-8")
    assert READERS[name][1](str(tmp_path / name)) == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "config.yaml",
            "a:\n  1: x\n  1: y",
            "line 3: the key `1` is given twice, first on line 2",
        ),
        ("config.yaml", "a:\n\tb: 1", "line 2: YAML is indented with spaces"),
        ("config.yaml", "a:\xa01\nb: 2", "line 2: .* no-break space"),
        ("config.yaml", "a: [1\nb: 2\n", "line 2: .* starts on line 1"),
        ("config.yaml", "a: é\nb: \x1b[0m", "line 2: YAML may not hold"),
        ("config.yaml", "a: 1\nb: {{x}}", "line 2: a key must be text"),
        ("config.yaml", "b: !!python/object/apply:os.getcwd []", "line 1: the tag !!python"),
        ("config.yaml", "b: !!int x", "line 1: a value does not fit its tag"),
        ("config.yaml", "a: 1\nextends: kuhn_tiy", "line 2: .* did you mean 'kuhn_tiny'"),
        ("pool.yaml", '[{"weight": 1,\n"weight": 2}]', "line 2: the key `weight` is given twice"),
        ("pool.yaml", f"- {TABLE}\n  wieght: 1", "line 5: .* did you mean 'weight'"),
        ("pool.yaml", f"opponents:\n- {TABLE}\n  weight: -1", "line 6: .* must not be negative"),
        ("pool.yaml", f"- {TABLE}\n- open: [0, 0, 1]", "line 5: .*after_pass is required"),
        ("pool.yaml", f"oponents:\n- {TABLE}", "line 1: .* did you mean 'opponents'"),
        ("levels.xsb", f"{LEVEL}\n#####\n#@$.# easy\n#####", "line 6: 'e' is not one of"),
        ("shop.json", '[\n{"a": 1, "a": 2}]', "line 2, entry 1: the key `a` is given twice"),
        ("plugin.py", "a = 1\nb = (", "line 2 fails to import: SyntaxError"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, name, text, message):
    Path(name).write_text(text, "utf-8")
    with pytest.raises(ConfigError, match=f"{name}, {message}"):
        READERS[name][1](str(tmp_path / name))


@pytest.mark.parametrize(
    "text",
    ["é", "é: 1", "a: café\n", "5°\n", "£5", "ab", "ein „groß“\n", "x «\xa0Été\xa0» – …\n"],  # noqa: RUF001
)
def test_a_short_file_is_read_as_typed(text):
    for encoding in "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252":
        Path("a.txt").write_text(text, encoding)
        assert files.read_text(Path("a.txt")) == text, encoding


def test_typed_lines_come_at_once_and_may_not_mix_encodings():
    typed = iter(["café\n".encode(), b"a\r", b"b\n", "café\n".encode("cp1252")])
    lines = files.typed_lines(SimpleNamespace(read1=lambda most: next(typed)))
    assert [next(lines) for _ in range(3)] == ["café\n", "a\n", "b\n"]
    with pytest.raises(ConfigError, match="standard input, line 3: this line is not in UTF-8"):
        next(lines)


def test_a_products_second_entry_does_not_replace_its_first():
    Path("tags.json").write_text('{"A1": {},\n"A1": {}}')
    with pytest.raises(ConfigError, match="line 2, entry 2: the key `A1` is given twice"):
        sources.ByAsin(Path("tags.json"))


@pytest.mark.parametrize(
    ("flags", "blamed"),
    [
        ([], "base.yaml, line 4: data.env: max_turns"),
        (["--data.env.seats", "[0]"], "base.yaml, line 4: data.env: max_turns"),
        (["--data.env.max_turns", "-2"], "error: data.env: max_turns"),
        (["--config", "other.yaml"], "other.yaml, line 2: data.env: unknown environment"),
        (["--data.env.max_turns=1", "--model.loss.entrpy=1"], "error: model.loss.entrpy: unknown"),
    ],
)
def test_the_layer_that_set_a_value_is_blamed(mage, flags, blamed):
    Path("base.yaml").write_text("extends: kuhn_tiny\ndata:\n  env:\n    max_turns: -1\n")
    Path("top.yaml").write_text("extends: base.yaml\ndata:\n  env: {reward_scale: 1}\n")
    Path("other.yaml").write_text("data:\n  env: khun\n")
    assert blamed in mage("try", "--config", "top.yaml", *flags, status=2).err


@pytest.mark.parametrize(
    ("typed", "hint", "value"),
    [
        ("1e-6", float, 1e-6),
        ("'1E-6'", float, 1e-6),
        ("-.5", float, -0.5),
        ("10_000", int, 10_000),
        ("010", int, 10),
        *((text, str, text) for text in ("007", "2024", "1:30", "2024_01", "2024-01-02", "set #1")),
    ],
)
def test_a_value_is_what_its_key_asks_for(typed, hint, value):
    assert schema.read(hint, read_flags("--data.env.x", typed)["data"]["env"]["x"], "x")[0] == value


def read_flags(*flags):
    return interpolation.resolve(layers.stack(layers.read_command_line(flags).layers))


@pytest.mark.parametrize("path", ["[old] a: b.csv", "${x}.csv", "~draft.csv"])
def test_a_path_stays_as_typed(path):
    Path(path).write_text("problem,answer\na,1\n")
    config = Config.of(["--data.env=math", "--data.env.test_only=true", "--data.env.path", path])
    assert config.data.env.size("test") == 1


def test_aliases_and_merges_work():
    Path("a.yaml").write_text("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\nc: *a\n")
    assert layers.load("a.yaml") == [
        {"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 3}, "c": {"x": 1, "y": 2}}
    ]


@given(st.text("01e.-_+:xno ${}\\#'\n") | st.sampled_from(["oN", "1e3", ".INF", "~", "<<", "="]))
def test_any_text_survives_being_printed_and_read_again(text):
    Path("a.yaml").write_text(layers.dump({"a": text}))
    assert interpolation.resolve(layers.load("a.yaml")[0]) == {"a": text}


@given(st.lists(st.sampled_from([*"a1:-?[]{},'\"#|\t\0", ": ", "\n", " ", "&a ", "*a", "<<", "!"])))
def test_any_yaml_is_read_or_refused_with_its_line(parts):
    Path("a.yaml").write_text("".join(["a: ", *parts]))
    try:
        assert "a" in documents.read(Path("a.yaml")).value
    except ConfigError as error:
        assert str(error).startswith("a.yaml, line ")


def test_an_error_cannot_paint_the_terminal(mage):
    assert "unknown key '\\x1b[2J'" in mage("try", "--\x1b[2J=1", status=2).err


@pytest.mark.parametrize(("limit", "message"), [("TABLE_BYTES", "large"), ("PARQUET_ROWS", "rows")])
def test_parquet_is_measured_before_it_is_unpacked(monkeypatch, limit, message):
    pyarrow.parquet.write_table(pyarrow.table({"answer": ["a", "b", "c"]}), "a.parquet")
    monkeypatch.setattr(parquet, f"MAX_{limit}", 2)
    with pytest.raises(ConfigError, match=message):
        list(table.read_table(Path("a.parquet"), ["answer"]))


def tower(first, others):
    return f"a0: {first}\n" + "".join(f"a{n + 1}: {others(n)}\n" for n in range(12))


CONFIG, POOL = "try --config", "ceiling"
MATH, WORDS, LEVELS = (f"try --data.env {e} --data.env.path" for e in ("math", "wordle", "sokoban"))
ALIASES = tower("&a0 [x]", lambda n: f"&a{n + 1} [{f'*a{n}, ' * 9}]")
PAST_THE_LIMITS = [  # a command, its file's name, the file's text or size, and the refusal
    (CONFIG, "large.yaml", 2**32, "the limit for such a file is 1 MiB"),
    (CONFIG, "/dev/zero", None, "the limit for such a file is 1 MiB"),
    (CONFIG, "deep.yaml", "a: " + "[" * 500_000, "nested more than 32 deep"),
    (CONFIG, "loop.yaml", "a: &a [*a]", "an alias holds itself"),
    (CONFIG, "aliases.yaml", ALIASES, "20,000 values"),
    (CONFIG, "long.yaml", f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 10_000}]", "too large"),
    (CONFIG, "wide.yaml", f"a: [{'1,' * 400_000}]", "20,000 values"),
    (CONFIG, "many.yaml", f"extends: [{'kuhn_tiny, ' * 10_000}]", "at most 100 files"),
    (
        CONFIG,
        "echo.yaml",
        "data:\n env:\n  name: maze\n  "
        + tower("x", lambda n: f"${{.a{n}}}" * 9).replace("\n", "\n  "),
        "too large, with its interpolations",
    ),
    (CONFIG, "nest.yaml", "data:\n env: " + "${" * 100_000, "too many interpolations"),
    (POOL, "pool.yaml", ALIASES, "20,000 values"),
    (POOL, "pool.json", "[" * 500_000, "nested more than 32 deep"),
    (MATH, "large.csv", 2**32, "2,048 MiB"),
    (MATH, "deep.jsonl", "[" * 500_000, "nested too deeply"),
    (WORDS, "large.txt", 2**32, "256 MiB"),
    ("try --plugin", "large.py", 2**32, "256 MiB"),
    (LEVELS, "large.xsb", 2**32, "256 MiB"),
    (LEVELS, "tall.xsb", "# #\n" * 200_000, "more than 64 rows"),
    (LEVELS, "count.xsb", "#" + "9" * 500_000 + "(#)", "at most 64 rows"),
    (LEVELS, "groups.xsb", "99(" * 9 + "#" + ")" * 9, "at most 64 rows"),
    (MATH, "x" * 5000, None, "too long"),
    ("try --data.env sokoban --data.env.rows", "100000", None, "from 3 to 64"),
    ("try --data.env minesweeper --data.env.rows", "100000", None, "from 2 to 30"),
    ("try --data.env maze --data.env.sides", "[5,100001]", None, "sides must be"),
    ("try --data.env openspiel --data.env.game", "hex(board_size=99999)", None, "at most 64 rows"),
]
CAPPED = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from mage_pl.cli.main import main
for args in json.load(sys.stdin):
    with contextlib.redirect_stderr(io.StringIO()) as error:
        print(json.dumps([main(args), error.getvalue()]))
"""


def test_past_a_limit_the_refusal_needs_little_memory_and_time(monkeypatch):
    for _, name, content, _ in PAST_THE_LIMITS:
        if isinstance(content, int):
            with open(name, "wb") as file:
                file.truncate(content)  # a hole, which takes no room on disk
        elif content:
            Path(name).write_text(content)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    commands = json.dumps([[*command.split(), name] for command, name, _, _ in PAST_THE_LIMITS])
    done = subprocess.run(
        [sys.executable, "-c", CAPPED], input=commands, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for (_, name, _, message), line in zip(PAST_THE_LIMITS, done.stdout.splitlines(), strict=True):
        status, error = json.loads(line)
        assert status == 2 and message in error, (name[:20], error)


def test_a_catalogue_that_is_nested_too_deeply():
    Path("shop.json").write_text("[" * 100_000)
    with pytest.raises(ConfigError, match="line 1, entry 1: the JSON is nested too deeply"):
        list(entries(Path("shop.json"), "[]"))
