"""Reads Parquet, whose few kilobytes can stand for more than any memory holds."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from mage_pl import ConfigError
from mage_pl.support import MAX_TABLE_BYTES, import_extra, require_size

MAX_PARQUET_ROWS = 10_000_000
_BYTES_A_VALUE = 16
_BATCH = 1024


def records(path: Path) -> Iterator[dict[str, Any]]:
    """The rows, once the file's expanded size is known to be within the limit."""
    arrow, parquet = import_extra("pyarrow", "math"), import_extra("pyarrow.parquet", "math")
    try:
        with path.open("rb") as file:
            packed = parquet.ParquetFile(file)
            if packed.metadata.num_rows > MAX_PARQUET_ROWS:
                raise ConfigError(f"{path} has more than {MAX_PARQUET_ROWS:,} rows")
            if len(names := packed.schema_arrow.names) > len(set(names)):
                raise ConfigError(
                    f"{path}: the column `{max(names, key=names.count)}` is given twice"
                )
            _require_room(path, file, packed)
            for batch in packed.iter_batches(_BATCH):
                yield from batch.to_pylist()
    except (OSError, UnicodeError, arrow.ArrowException) as error:
        raise ConfigError(f"cannot read {path} as Parquet: {error}") from None


def _require_room(path: Path, file: BinaryIO, packed: Any) -> None:
    """The footer counts values, but a text only once, however often it is repeated."""
    groups = [packed.metadata.row_group(n) for n in range(packed.num_row_groups)]
    require_size(path, sum(group.total_byte_size for group in groups), MAX_TABLE_BYTES)
    size, texts = 0, {}
    for number, column in enumerate(packed.schema):
        chunks = [group.column(number) for group in groups]
        size += sum(chunk.num_values for chunk in chunks) * max(column.length, _BYTES_A_VALUE)
        if column.physical_type == "BYTE_ARRAY":
            texts[column.path] = chunks
    require_size(path, size, MAX_TABLE_BYTES)
    for name, chunks in texts.items():
        coded, rows = [name], 64 * _BATCH
        if any("DELTA" in encoding for chunk in chunks for encoding in chunk.encodings):
            # These cannot be read as a dictionary. No value is larger than its chunk.
            coded, rows = [], 2**30 // max(chunk.total_uncompressed_size for chunk in chunks) + 1
        reader = import_extra("pyarrow.parquet", "math").ParquetFile(file, read_dictionary=coded)
        for group in range(len(groups)):
            for batch in reader.iter_batches(rows, [group], [name]):
                size += sum(map(_expanded, batch.columns))
                require_size(path, size, MAX_TABLE_BYTES)


def _expanded(array: Any) -> int:
    compute = import_extra("pyarrow.compute", "math")
    array = getattr(array, "storage", array)
    if hasattr(array, "dictionary"):
        lengths = compute.binary_length(array.dictionary).take(array.indices)
        return int(compute.sum(lengths).as_py() or 0)
    if hasattr(array, "values"):  # a list
        return _expanded(array.values)
    if hasattr(array, "field"):  # an object
        return sum(_expanded(array.field(n)) for n in range(array.type.num_fields))
    return int(array.nbytes)
