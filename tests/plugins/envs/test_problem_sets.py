"""Problem sets as they are published, typed and exported."""

import json
import re
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from episodes import shown
from helpers import plain

from mage_pl import ConfigError, ReplySettings, Task
from mage_pl.algorithm.compatibility import leave_out_long_tasks
from mage_pl.config.sections import ModelConfig
from mage_pl.core.settings import ScratchSettings
from mage_plugins.envs.hangman import Hangman
from mage_plugins.envs.maths.environment import Math
from mage_plugins.envs.shared import parquet

SPLITS = ("train", "validation", "test")


def write(name, rows):
    Path(name).parent.mkdir(exist_ok=True)
    if isinstance(rows, str):
        Path(name).write_text(rows)
    elif name.endswith(".parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), name)
    else:
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def numbered(numbers):
    return [{"problem": f"Problem {n}", "answer": str(n)} for n in numbers]


def read(name, rows, **fields):
    env = Math(path=write(name, rows), test_only=True, **fields)
    return [(problem.text, problem.answer) for problem in env._splits["test"]]


def posed(env):
    return {split: [problem.text for problem in env._splits[split]] for split in SPLITS}


CHAT = [{"role": "user", "content": "Sum?"}]
VERL = {"prompt": CHAT, "reward_model": {"ground_truth": "7", "style": "rule"}}


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
@pytest.mark.parametrize(
    ("row", "fields", "expected"),
    [
        (VERL, {}, ("Sum?", "7")),
        (VERL, {"answer_column": "reward_model.ground_truth"}, ("Sum?", "7")),
        (VERL | {"prompt": "Sum?", "solution": "7"}, {}, ("Sum?", "7")),
        (
            VERL | {"prompt": [{"role": "system", "content": "Be brief."}, *CHAT]},
            {},
            ("Be brief.\n\nSum?", "7"),
        ),
        ({"a": {"b": "Sum?"}, "answer": 7}, {"problem_column": "a.b"}, ("Sum?", "7")),
        (
            {
                "context": "A ball.",
                "question": "Roots?",
                "solution": ["x", "y"],
                "final_answer": ["$1$", "$2$"],
            },
            {},
            ("A ball.\n\nRoots?", "$1$, $2$"),
        ),
        ({"problem": "Mass?", "solution": r"It is $\boxed{4.5e33}$ g."}, {}, ("Mass?", "4.5e33")),
        ({"problem": "Roots?", "solution": r"\boxed{1} and \boxed{2}"}, {}, ("Roots?", "1, 2")),
    ],
)
def test_published_layouts(name, row, fields, expected):
    assert read(name, [row], **fields) == [expected]


def test_a_repeated_problem_counts_once_and_moves_no_other(caplog):
    once = posed(Math(path=write("once.jsonl", numbered(range(20)))))
    assert posed(Math(path=write("often.jsonl", numbered(range(20)) * 5))) == once
    assert "80 rows repeat a problem" in caplog.text
    twins = [{"problem": "Find x", "answer": "1"}, {"problem": "Find X", "answer": "2"}]
    env = Math(path=write("twins.jsonl", twins), test_only=True)
    assert len({env.independent_unit(Task(env, 0, "test", index=n)) for n in range(2)}) == 1


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"problem": "p", "answer": null}', "the answer is empty"),
        ('{"problem": "p"', "broken JSON"),
        ("7", "a row must be an object"),
        (r'{"problem": "\sqrt{4}", "answer": 2}', "two backslashes"),
        *(
            ('{"problem": "' + typed + '", "answer": 2}', "two backslashes")
            for typed in (
                r"\frac12",
                r"2 \times 3",
                r"a \neq b",
                r"$a \ne b$",
                r"(1\right)",
                r"\beta",
                r"$x \to 0$",
            )
        ),
    ],
)
def test_a_few_bad_rows_are_left_out_and_many_are_refused(caplog, bad, cause):
    good = [json.dumps(row) for row in numbered(range(3))]
    assert len(read("few.jsonl", "\n".join([good[0], bad, *good[1:]]))) == 3
    assert re.search(f"Left out 1 of 4 rows:\n.*few.jsonl, line 2: .*{cause}", caplog.text)
    with pytest.raises(ConfigError, match=f"2 of 3 rows cannot be used:\n.*line 1: .*{cause}"):
        read("many.jsonl", "\n".join([bad, good[0], bad]))


def test_real_tabs_and_newlines_are_no_lost_backslashes():
    text = "It costs $5\ne) none\n\tthen $x$ and\nu is $y$\nequation\nmid = 1\n\to\tan item\r\nnext"
    assert read("a.jsonl", [{"problem": text, "answer": "1"}]) == [(text, "1")]


@pytest.mark.parametrize("last", ["Total,,9", ",TOTAL:,9", ",Grand total,9", "Sum,,\nAverage,,4.5"])
def test_closing_totals_are_no_problems(caplog, last):
    rows = f"id,problem,answer\n1,Total of 2 and 2?,4\n2,The total,5\n{last}\n"
    assert read("a.csv", rows) == [("Total of 2 and 2?", "4"), ("The total", "5")]
    assert re.search("Left out . closing row of totals, from .*a.csv, line 4", caplog.text)


@pytest.mark.parametrize(
    ("separator", "answer"),
    [
        (";", "1.234,5"),
        (";", "1 234,5"),
        (";", "1.234"),
        (";", "1,234"),
        (";", "12,5 %"),
        (",", '"-3,5"'),
        ("\t", "0,25"),
    ],
)
def test_a_decimal_comma_is_never_taken_for_a_list(separator, answer):
    rows = f"problem|answer\na|1\nb|2\nc|{answer}\n".replace("|", separator)
    with pytest.raises(ConfigError, match=f"line 4: the answer {answer.strip(chr(34))} may be"):
        read("a.csv", rows)


def test_a_decimal_point_shows_that_commas_part_lists():
    rows = 'problem,answer\na,0.5\nb,"2,5"\nc,"1,200"\n'
    assert read("a.csv", rows) == [("a", "0.5"), ("b", "2,5"), ("c", "1,200")]


@pytest.mark.parametrize("test", ["test", "Tests", "myTestSet", "train_test", "test-00000"])
@pytest.mark.parametrize("other", ["problems", "dev", "train"])
def test_a_file_that_is_named_for_tests_is_all_test(test, other):
    write(f"set/{other}.jsonl", numbered(range(12)))
    write(f"set/{test}.jsonl", numbered(range(10, 15)))
    found = posed(Math(path="set"))
    assert found["test"] == [f"Problem {n}" for n in range(10, 15)]
    assert (len(found["train"]), len(found["validation"])) == (9, 1)


def test_a_lone_one_is_split_with_a_warning(caplog):
    for path in write("set/test.jsonl", numbered(range(9))), "set":
        assert [*map(Math(path=path).size, SPLITS)] == [7, 1, 1]
    Hangman(path=str(Path(write("test_words.txt", "cat\ndog\nowl\n")).absolute())).prepare()
    assert caplog.text.count("is named for tests") == 3
    write("set/eval.jsonl", numbered(range(9, 12)))
    assert [Math(path="set").size(split) for split in SPLITS] == [0, 0, 12]


@pytest.mark.parametrize(
    ("value", "options"),
    [
        ("x" * 5000, {}),
        ([{"content": "x" * 5000}], {}),
        ("x" * 5000, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
        ([0] * 500, {}),
    ],
    ids=["text", "chat", "prefixes", "numbers"],
)
def test_parquet_is_measured_as_it_would_be_unpacked(monkeypatch, value, options):
    monkeypatch.setattr(parquet, "MAX_TABLE_BYTES", 2**20)
    for rows in 100, 300:
        pyarrow.parquet.write_table(pyarrow.table({"a": [value] * rows}), f"{rows}.pq", **options)
    assert list(parquet.records(Path("100.pq"))) == [{"a": value}] * 100
    with pytest.raises(ConfigError, match="too large"):
        next(parquet.records(Path("300.pq")))


def test_long_problems_are_left_out_and_long_hints_are_cut(caplog):
    from transformers import LlamaConfig

    from mage_pl.model import scratch

    def with_context(tokens):
        return LlamaConfig(max_position_embeddings=tokens)

    rows = [row | {"solution": "Think hard. " * 50} for row in numbered(range(100, 120))]
    rows[3]["problem"] += " and so on" * 30
    env, tokenizer = Math(path=write("a.jsonl", rows)), scratch.tokenizer(ScratchSettings())
    before = posed(env)
    model = ModelConfig(
        rollout=plain(episodes=1, action=ReplySettings(format="bare", max_tokens=50))
    )
    leave_out_long_tasks(env, model, with_context(200), tokenizer, "fit")
    assert posed(env) == {s: [text for text in before[s] if len(text) < 99] for s in SPLITS}
    assert re.search("Left out 1 of 20 problems:\n.*line 4: too long", caplog.text)
    hinted = shown(env, [], hint=1.0)[0].text
    assert "## Hint.Think hard." in hinted and 130 < len(tokenizer(hinted).input_ids) < 150
    with pytest.raises(ConfigError, match="20 of 20 problems cannot be used"):
        leave_out_long_tasks(env, model, with_context(55), tokenizer, "fit")
