"""Reads JSON Lines, JSON, CSV and Parquet as people save them. Every value stays as typed."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mage_pl import ConfigError
from mage_pl.support import MAX_TABLE_BYTES, import_extra, read_text, require_size, unique_keys

_JSON, _DELIMITED = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")
SUFFIXES = (*_JSON, *_DELIMITED, ".parquet")
MAX_PARQUET_ROWS = 10_000_000
_MAX_TITLE_LINES = 50
_CONTENT = re.compile(r"[^\s\ufeff\x1a]")  # joined files keep their byte-order marks


@dataclass(frozen=True)
class Row:
    """`place` names the file and the line. `decimal_comma`: its separator is a semicolon."""

    place: str
    cells: Mapping[str, Any]
    decimal_comma: bool = False

    def text(self, column: str) -> str:
        """The cell under a name that `plain_name` gave; "" if there is none."""
        value = self.cells.get(column)
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        if isinstance(value, list | dict | bytes):
            raise ConfigError(f"{self.place}: `{column}` must be text or a number")
        text = "" if value is None or value != value else str(value)  # NaN is an empty cell
        if re.search("[\ud800-\udfff]", text):
            raise ConfigError(f"{self.place}: `{column}` holds half of a Unicode character")
        return text


def plain_name(column: str) -> str:
    return "_".join(column.casefold().split())


def read_table(path: Path, known: Collection[str]) -> list[Row]:
    """The rows. A CSV file's header is the line that names the most `known` columns."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise ConfigError(f"{path}: the name of a table must end in one of {', '.join(SUFFIXES)}")
    if suffix in _DELIMITED:
        rows = list(_delimited(path, known))
    else:
        records = _json(path) if suffix in _JSON else _parquet(path)
        rows = [_row(place, record) for place, record in records]
    if not rows:
        raise ConfigError(f"{path} has no rows")
    return rows


def _row(place: str, record: Any) -> Row:
    if not isinstance(record, dict):
        raise ConfigError(f'{place}: a row must be an object, as in {{"column": "value"}}')
    return Row(place, dict(zip(_names(place, list(record)), record.values(), strict=True)))


def _names(place: str, columns: Sequence[str]) -> list[str]:
    names = [plain_name(column) for column in columns]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise ConfigError(f"{place}: the column `{name}` is given twice")
    return names


def _json(path: Path) -> Iterator[tuple[str, Any]]:
    """Objects one after another, a list of them, or an object that wraps such a list."""
    values = list(_json_values(path))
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


def _json_values(path: Path) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=unique_keys)
    text, line, counted, end = read_text(path, MAX_TABLE_BYTES), 1, 0, 0
    while found := _CONTENT.search(text, end):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            # A row that is cut short is noticed only at the start of the next.
            line = error.lineno if path.suffix.lower() == ".json" else line
            raise ConfigError(f"{path}, line {line}: broken JSON: {error.msg}") from None
        except RecursionError:
            raise ConfigError(f"{path}, line {line}: the JSON is nested too deeply") from None
        except ConfigError as error:
            raise ConfigError(f"{path}, line {line}: {error}") from None
        yield line, value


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
            header, names = cells, _names(place, cells)
            width = max(n for n, name in enumerate(names, 1) if name)
        elif any(cells[width:]):
            raise ConfigError(
                f"{place} has more cells than the header's {width}; "
                f"put a cell that holds {delimiter!r} in double quotes"
            )
        elif any(cells) and cells != header:
            padded = [*cells, *[""] * width]
            yield Row(
                place, {n: c for n, c in zip(names, padded, strict=False) if n}, delimiter == ";"
            )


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
    raise ConfigError(
        f"{path} has no header: no line at its top names two or more columns, "
        f"with one of these among them: {', '.join(known)}"
    )


def _parquet(path: Path) -> Iterator[tuple[str, Any]]:
    arrow, parquet = import_extra("pyarrow", "math"), import_extra("pyarrow.parquet", "math")
    try:
        with path.open("rb") as file:
            packed = parquet.ParquetFile(file)
            groups = map(packed.metadata.row_group, range(packed.num_row_groups))
            require_size(path, sum(group.total_byte_size for group in groups), MAX_TABLE_BYTES)
            if packed.metadata.num_rows > MAX_PARQUET_ROWS:
                raise ConfigError(f"{path} has more than {MAX_PARQUET_ROWS:,} rows")
            table = packed.read()
    except (OSError, arrow.ArrowException) as error:
        raise ConfigError(f"cannot read {path} as Parquet: {error}") from None
    _names(str(path), table.column_names)
    return ((f"{path}, row {n}", record) for n, record in enumerate(table.to_pylist(), 1))
