import csv
import io
import json
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mage_pl import ConfigError
from mage_plugins.envs.shared.table import read_table

ROWS = [("Café: 3, 4; or 5?", "007"), ('Say "x",\nthen \\frac{1}{2}', "1e-6"), ("Last", "2.50")]
RECORDS = [{"problem": problem, "answer": answer} for problem, answer in ROWS]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def read(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    rows = read_table(Path(name), ["problem", "answer"])
    return [(row.text("problem"), row.text("answer")) for row in rows]


def delimited(delimiter=",", header=("problem", "answer"), rows=ROWS, **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n", **options).writerows([header, *rows])
    return text.getvalue()


FORMS = {
    "lines.jsonl": LINES,
    "lines.JSON": LINES,
    "joined.jsonl": LINES.replace("\n", "\n\ufeff", 1),
    "commas.jsonl": LINES.replace("}\n", "},\n"),
    "list.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"name": "set", "data": RECORDS}),
    "numbers.jsonl": LINES.replace('"1e-6"', "1e-6").replace('"2.50"', "2.50"),
    "capitals.jsonl": LINES.replace('"problem"', '"Problem "'),
    "blank lines.jsonl": LINES.replace("\n", "  \n\n"),
    "commas.csv": delimited(),
    "semicolons.csv": delimited(";"),
    "tabs.csv": delimited("\t"),
    "tabs.tsv": delimited("\t"),
    "capitals.csv": delimited(header=(" PROBLEM", "Answer ")),
    "title.csv": "Problem,\nExported today, by me\n\n" + delimited(),
    "excel.csv": "sep=;\n" + delimited(";") + ";\n;\n",
    "spaces.csv": delimited(quoting=csv.QUOTE_ALL).replace('"\n', '"  \n'),
    "index.csv": delimited(header=("", "problem", "answer", ""), rows=[(0, *r, "") for r in ROWS]),
    "header again.csv": delimited(rows=[ROWS[0], ("problem", "answer"), *ROWS[1:]]),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_values_as_typed(name):
    assert read(name, FORMS[name]) == ROWS


@pytest.mark.parametrize("name", ["lines.jsonl", "list.json", "commas.csv"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_files(name, encoding):
    assert read(name, FORMS[name].replace("\n", "\r\n").encode(encoding)) == ROWS


def test_parquet_with_numbers_and_gaps():
    columns = {"Problem": ["a", "b", "c"], "answer": [7.5, float("nan"), None]}
    pyarrow.parquet.write_table(pyarrow.table(columns), "made.parquet")
    assert read("a.parquet", Path("made.parquet").read_bytes()) == [
        ("a", "7.5"),
        ("b", ""),
        ("c", ""),
    ]


def test_a_long_cell_and_a_line_separator_stay_whole():
    text = "a\u2028b" * 100_000
    assert read("long.csv", delimited(rows=[(text, "1")])) == [(text, "1")]
    line = json.dumps({"problem": text, "answer": ["1"]}, ensure_ascii=False)
    assert read("long.jsonl", line) == [(text, "1")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", LINES + '\n{"problem": "x"\n' + LINES, "a.jsonl, line 5: broken JSON"),
        ("a.json", '[\n{"problem": "x"},\n{problem}\n]', "a.json, line 3: broken JSON"),
        (
            "a.jsonl",
            LINES + '{"answer": 1, "answer": 2}',
            "line 4: the key `answer` is given twice",
        ),
        ("a.jsonl", '{"answer": 1, "Answer": 2}', "line 1: the column `answer` is given twice"),
        ("a.jsonl", LINES + "7", "line 4: a row must be an object"),
        ("a.jsonl", '{"problem": [1, 2]}', "line 1: `problem` must be text"),
        ("a.jsonl", '{"problem": "\\ud800"}', "half of a Unicode character"),
        pytest.param("a.json", "[" * 100_000, "nested too deeply", id="deep"),
        ("a.json", '{"train": [{"answer": 1}], "test": [{"answer": 2}]}', "several lists"),
        ("a.jsonl", "\n", "a.jsonl has no rows"),
        ("a.csv", "problem,answer\n", "a.csv has no rows"),
        ("a.csv", "two and two,4\n", "a.csv has no header"),
        ("a.csv", "Title\n" + delimited() + "2,3,5\n", "a.csv, line 7 has more cells"),
        ("a.csv", 'problem,answer\n"a,1\n"b",2\n', "line 2: a quotation mark is not closed"),
        ("a.csv", "problem,answer,ANSWER\na,1,2\n", "line 1: the column `answer` is given twice"),
        ("a.parquet", "not that", "cannot read a.parquet as Parquet"),
        ("a.xlsx", "", "must end in one of"),
    ],
)
def test_a_fault_is_named_with_its_place(name, content, message):
    with pytest.raises(ConfigError, match=message):
        read(name, content)


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_any_text_is_read_or_refused(name):
    @given(st.text('ab,;"{}[]:\\ \t\n\0é1'))
    def check(text):
        start = "problem,answer\n" if name == "a.csv" else '{"problem": '
        try:
            assert read(name, start + text)
        except ConfigError as error:
            assert name in str(error)

    check()
