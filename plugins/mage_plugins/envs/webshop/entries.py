"""Reads a JSON list or object one entry at a time: the full catalogue is gigabytes of it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from mage_pl import ConfigError
from mage_pl.support import open_text, unique_keys

_CHUNK = 1 << 20
_LONGEST_ENTRY = 1 << 25  # characters; else a typo would pull the rest of the file into memory
_SPACE = re.compile(r"\s*")


def entries(path: Path, brackets: str) -> Iterator[tuple[int, str, Any]]:
    """Each entry's line, key and value. `brackets` is "{}", or "[]" for a list, with empty keys."""
    with open_text(path) as file:
        yield from _Reader(path, file).entries(brackets)


class _Reader:
    def __init__(self, path: Path, file: TextIO) -> None:
        self._path, self._file = path, file
        self._decoder = json.JSONDecoder(object_pairs_hook=unique_keys)
        self._text, self._at, self._line = "", 0, 1

    def entries(self, brackets: str) -> Iterator[tuple[int, str, Any]]:
        opening, closing = brackets[0], brackets[1]
        self._expect(opening)
        if self._peek() == closing:
            self._expect(closing)
        else:
            yield self._entry(keyed=opening == "{")
            while self._expect("," + closing) == ",":
                yield self._entry(keyed=opening == "{")
        if self._peek():
            raise self._error("expected the end of the file")

    def _entry(self, keyed: bool) -> tuple[int, str, Any]:
        self._peek()
        line, key = self._line, ""
        if keyed:
            key = str(self._value())
            self._expect(":")
        return line, key, self._value()

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if (is_long := len(self._text) - self._at > _LONGEST_ENTRY) or not self._read():
                    self._move(error.pos)
                    other = f", or an entry of over {_LONGEST_ENTRY >> 20} MiB" * is_long
                    raise self._error(f"bad JSON: {error.msg}{other}") from error
            except RecursionError:
                raise self._error("the JSON is nested too deeply") from None
            except ValueError as error:
                raise self._error(str(error)) from error
            else:
                self._move(end)
                return value

    def _expect(self, marks: str) -> str:
        mark = self._peek()
        if not mark or mark not in marks:
            raise self._error("expected " + " or ".join(map(repr, marks)))
        self._move(self._at + 1)
        return mark

    def _peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while space := _SPACE.match(self._text, self._at):
            self._move(space.end())
            if self._at < len(self._text) or not self._read():
                break
        return self._text[self._at : self._at + 1]

    def _read(self) -> bool:
        if more := self._file.read(_CHUNK):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _error(self, cause: str) -> ConfigError:
        return ConfigError(f"{self._path}, line {self._line}: {cause}")
