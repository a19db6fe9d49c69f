"""Reads JSON Lines, JSON, CSV and Parquet as people save them. Every value stays as typed."""

import csv
import io
import json
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from mage_pl import ConfigError
from mage_pl.support import MAX_TABLE_BYTES, read_text, unique_keys
from mage_plugins.envs.shared import parquet

log = logging.getLogger(__name__)
_JSON, _DELIMITED = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")
SUFFIXES = (*_JSON, *_DELIMITED, ".parquet")
_MAX_TITLE_LINES, _MAX_BROKEN_ROWS = 50, 100
_CONTENT = re.compile(r"[^\s,\ufeff\x1a]")  # joined files keep their byte-order marks
_BACKSLASHES = r"JSON needs two backslashes, as in \\frac{1}{2}"
# What JSON makes of LaTeX with single backslashes, such as \frac, \times, \right and \neq.
_SWALLOWED = re.compile(
    r"[\b\f][a-z]{2}|\t(?:imes|ext[a-z]*\{|heta|frac|riangle|ilde\{|(?:anh?|au)[(^_{\\])"
    r"|\r(?:ight|angle|floor|ceil|(?:ho|m)(?![a-z]))|\n(?:abla|otin|(?:eq|leq|geq)(?![a-z.]))"
)
_SWALLOWED_IN_MATH = re.compile(
    r"(?:\n(?:e|u|eg|ot|mid)|\t(?:o|anh?|au))(?![a-z).])(?=[^$\n]{0,200}\$)"
)
_TOTAL = re.compile(
    r"(?i)\W*(?:(?:grand|sub|overall)[ -]?)?(?:total(?:s|e|es)?|sum|summe|somme|suma|gesamt\w*"
    r"|totaal|average|mean|count|итого|合计|总计|合計)\W*(?:\(.*\)|\d+ \w+|of all\b.*)?"
)


@dataclass(frozen=True)
class Row:
    """`place` names the file and the line. A row with a `fault` raises it when it is read.

    `cells` are under plain names, and `names` are the same as they were typed.
    """

    place: str
    cells: Mapping[str, Any]
    separator: str = ""
    fault: str = ""
    names: Sequence[str] = ()

    def has(self, column: str) -> bool:
        return self._find(column) is not None

    def value(self, column: str) -> Any:
        """The cell under a name that `plain_name` gave; `a.b` is the key `b` within `a`."""
        return (self._find(column) or [None])[0]

    def text(self, column: str) -> str:
        return self.as_text(self.value(column), column)

    def as_text(self, value: Any, column: str) -> str:
        """A value of that column, or "" for none."""
        if isinstance(value, list) and len(value) <= 1:
            value = next(iter(value), None)
        if isinstance(value, list | dict | bytes):
            raise ConfigError(f"{self.place}: `{column}` must be text or a number")
        text = "" if value is None or value != value else str(value)  # NaN is an empty cell
        if not text.isascii() and re.search("[\ud800-\udfff]", text):
            raise ConfigError(f"{self.place}: `{column}` holds half of a Unicode character")
        if not self.separator and _lost_a_backslash(text):
            raise ConfigError(f"{self.place}: `{column}` has lost a backslash; {_BACKSLASHES}")
        return text

    def _find(self, column: str) -> list[Any] | None:
        if self.fault:
            raise ConfigError(self.fault)
        if column in self.cells:
            return [self.cells[column]]
        outer, _, inner = column.rpartition(".")
        within = self.value(outer) if outer else None
        keys = within if isinstance(within, dict) else {}
        return [keys[key] for key in keys if plain_name(key) == inner] or None


@lru_cache(4096)
def plain_name(column: str) -> str:
    return "_".join(column.casefold().split())


def read_table(path: Path, known: Collection[str], *, typed: bool = False) -> Iterator[Row]:
    """The rows. A CSV file's header is the line that names the most `known` columns.

    JSON's numbers stay text as it was written, unless `typed`.
    """
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise ConfigError(f"{path}: the name of a table must end in one of {', '.join(SUFFIXES)}")
    if suffix in _DELIMITED:
        rows = _without_totals(list(_delimited(path, known)))
    elif suffix in _JSON:
        rows = (row_of(place, record) for place, record in _json(path, typed))
    else:
        rows = (row_of(f"{path}, row {n}", r) for n, r in enumerate(parquet.records(path), 1))
    if (first := next(rows, None)) is None:
        raise ConfigError(f"{path} has no rows")
    yield first
    yield from rows


def row_of(place: str, record: Any) -> Row:
    try:
        if isinstance(record, ValueError):
            raise ConfigError(f"{place}: {record}")
        if not isinstance(record, Mapping):
            raise ConfigError(f'{place}: a row must be an object, as in {{"column": "value"}}')
        names = tuple(map(str, record))
        return Row(
            place, dict(zip(_names(place, names), record.values(), strict=True)), names=names
        )
    except ConfigError as error:
        return Row(place, {}, fault=str(error))


def _lost_a_backslash(text: str) -> bool:
    """A newline before `e`, or a tab before `o`, is ordinary except within a $formula$."""
    if text.isprintable():
        return False
    starts = (found.start() for found in _SWALLOWED_IN_MATH.finditer(text))
    lines = (text[max(start - 200, 0) : start].rpartition("\n")[2] for start in starts)
    return bool(_SWALLOWED.search(text)) or any(line.count("$") % 2 for line in lines)


def _without_totals(rows: list[Row]) -> Iterator[Row]:
    """A spreadsheet's sums: a label and numbers, in the last rows."""
    totals: list[Row] = []
    while len(rows) > 1:
        words = [cell for cell in rows[-1].cells.values() if any(map(str.isalpha, cell))]
        if len(words) != 1 or not _TOTAL.fullmatch(words[0]):
            break
        totals.append(rows.pop())
    if totals:
        log.warning("Left out %d closing row of totals, from %s", len(totals), totals[-1].place)
    return iter(rows)


def _names(place: str, columns: Sequence[str]) -> list[str]:
    names = [plain_name(column) for column in columns]
    if len(set(names)) < len(names) and (twice := _repeated([name for name in names if name])):
        raise ConfigError(f"{place}: the column `{twice}` is given twice")
    return names


def _repeated(names: Sequence[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def _json(path: Path, typed: bool) -> Iterator[tuple[str, Any]]:
    """Objects one after another, a list of them, or an object that wraps such a list."""
    values = list(_json_values(path, typed))
    for line, value in values:
        if len(values) == 1 and isinstance(value, dict) and path.suffix.lower() == ".json":
            lists = [v for v in value.values() if isinstance(v, list) and v and type(v[0]) is dict]
            if len(lists) > 1:
                raise ConfigError(f"{path} holds several lists of rows; give each a file")
            value = lists[0] if lists else value
        if isinstance(value, list):
            yield from ((f"{path}, row {n}", record) for n, record in enumerate(value, 1))
        else:
            yield f"{path}, line {line}", value


def _json_values(path: Path, typed: bool) -> Iterator[tuple[int, Any]]:
    number = None if typed else str
    decoder = json.JSONDecoder(parse_int=number, parse_float=number, object_pairs_hook=unique_keys)
    text, line, counted, end, broken = read_text(path, MAX_TABLE_BYTES), 1, 0, 0, 0
    while found := _CONTENT.search(text, end):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, counted)
        except (ValueError, RecursionError) as error:
            value = ValueError(_json_fault(error))
            if path.suffix.lower() == ".json" or text[counted] == "[":
                raise ConfigError(
                    f"{path}, line {getattr(error, 'lineno', line)}: {value}"
                ) from None
            if (broken := broken + 1) > _MAX_BROKEN_ROWS:  # each costs a pass over the text
                raise ConfigError(f"{path}, line {line}: {value}, as in many rows before") from None
            end = text.find("\n{", counted) % (len(text) + 1)  # the next row, or else the end
        yield line, value


def _json_fault(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"broken JSON: {error.msg}" + f"; {_BACKSLASHES}" * ("escape" in error.msg)
    return "the JSON is nested too deeply" if isinstance(error, RecursionError) else str(error)


def _delimited(path: Path, known: Collection[str]) -> Iterator[Row]:
    lines = read_text(path, MAX_TABLE_BYTES).split("\n")
    csv.field_size_limit(MAX_TABLE_BYTES - 1)
    title, delimiter = _find_header(path, lines, known)
    quoted = rf'(?<![^{delimiter}\n]) *+("(?:[^"]++|"")*+") *'  # with the spaces around it
    text = re.sub(quoted, r"\1", "\n".join(lines[title:]))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    while True:
        place = f"{path}, line {title + reader.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise ConfigError(f"{place}: a quotation mark is not closed ({error})") from None
        if not header:
            header, names, as_typed = cells, _names(place, cells), tuple(filter(None, cells))
            width = max(n for n, name in enumerate(names, 1) if name)
        elif any(cells[width:]):
            fault = (
                f"{place} has more cells than the header's {width}; "
                f"put a cell that holds {delimiter!r} in double quotes"
            )
            yield Row(place, {}, delimiter, fault)
        elif any(cells) and cells != header:
            padded = [*cells, *[""] * width]
            named = {n: c for n, c in zip(names, padded, strict=False) if n}
            yield Row(place, named, delimiter, names=as_typed)


def _find_header(path: Path, lines: Sequence[str], known: Collection[str]) -> tuple[int, str]:
    """The number of lines above the header, and the separator."""
    most, header = 0, None
    for number, line in enumerate(lines[:_MAX_TITLE_LINES]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            names = {plain_name(cell) for cell in cells if cell.strip()}
            if len(names) > 1 and (count := len(names.intersection(known))) > most:
                most, header = count, (number, delimiter)
    if header:
        return header
    if plain_name(lines[0].strip('" ')) in known:
        return 0, "\t" if path.suffix.lower() == ".tsv" else ","
    raise ConfigError(
        f"{path} has no header: no line at its top names two or more columns, "
        f"with one of these among them: {', '.join(known)}"
    )
