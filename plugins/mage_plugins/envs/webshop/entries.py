"""Reads a JSON list or object one entry at a time: the full catalogue is gigabytes of it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from mage_pl import ConfigError
from mage_pl.support import import_extra, open_text

_CHUNK, _DEEPEST, _LONGEST_ENTRY = 2**12, 1000, 2**25
# Scraped text holds halves of emoji, and Python writes NaN. The parser takes neither.
_NOT_JSON = re.compile(r'\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)|(": NaN)')


class _Object(dict[str, Any]):
    def __setitem__(self, key: str, value: Any) -> None:
        if key in self:
            raise ValueError(f"the key `{key}` is given twice")
        super().__setitem__(key, value)


def entries(path: Path, brackets: str) -> Iterator[tuple[str, str, Any]]:
    """Each entry's place, key and value. `brackets` is "{}", or "[]" for a list, with no keys."""
    ijson, is_list = import_extra("ijson", "webshop"), brackets == "[]"
    found, number, line, size, depth, opening = ijson.sendable_list(), 1, 1, 0, 0, ""
    read = ijson.items_coro if is_list else ijson.kvitems_coro
    parser = read(found, "item" if is_list else "", map_type=_Object)
    with open_text(path) as file:
        for chunk in _chunks(file):
            opening, size = opening or chunk.strip()[:1], size + len(chunk)
            depth += sum(map(chunk.count, "[{")) - sum(map(chunk.count, "]}"))
            try:
                if opening and opening != brackets[0]:
                    raise ValueError(f"expected '{brackets[0]}'")
                if depth > _DEEPEST:
                    raise ValueError("the JSON is nested too deeply")
                if size > _LONGEST_ENTRY:
                    raise ValueError(f"the entry is over {_LONGEST_ENTRY >> 20} MiB")
                parser.send(chunk.encode()) if chunk else parser.close()
            except (ValueError, ijson.JSONError) as error:
                cause = (
                    "bad JSON: " * isinstance(error, ijson.JSONError) + str(error).split("\n")[0]
                )
                place = f"{path}, line {line}, entry {number + len(found)}"
                raise ConfigError(f"{place}: {cause}") from error
            for entry in found:
                key, value = ("", entry) if is_list else entry
                yield f"{path}, line {line}, entry {number}", key, value
                number, size, depth = number + 1, 0, 0
            found.clear()
            line += chunk.count("\n")


def _chunks(file: TextIO) -> Iterator[str]:
    """Parts of lines, never cut inside an escape, and at last ""."""
    while chunk := file.readline(_CHUNK):
        for _ in range(_CHUNK):
            if not (re.search(r'[\\"].*\Z', chunk[-6:]) and (more := file.readline(6))):
                break
            chunk += more
        yield _NOT_JSON.sub(lambda odd: "?" if odd[1] else '": null' if odd[2] else odd[0], chunk)
    yield ""
