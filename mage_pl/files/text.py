"""Reads text as people save it, and writes files so that a crash never tears one."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from mage_pl.core.errors import ConfigError
from mage_pl.files.limits import (
    MAX_REPLY_CHARACTERS,
    MAX_TEXT_BYTES,
    require_size,
)

# The limits on input. docs/reference/input.md lists them.

_CHUNK = 2**20
_NOT_TEXT = (b"PK\3\4", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"\0\0", codecs.BOM_UTF32_LE)
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


def user_path(path: str | Path) -> Path:
    """With `~` expanded. A name such as `~draft.csv` stays as it is."""
    try:
        found = Path(os.path.expanduser(path))
        found.stat()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise ConfigError(f"cannot use the path {str(path)[:200]!r}: {cause}") from error
    return found


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """A file in UTF-8, UTF-16 or Windows-1252, with any line endings, of at most `limit` bytes."""
    with open_text(path, limit) as file:
        text = file.read()
    # Files that were joined keep their byte-order marks, and Windows ends them with Ctrl-Z.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")


@contextmanager
def open_text(path: Path, limit: int | None = None) -> Iterator[TextIO]:
    """As `read_text`, for a file that is read in pieces."""
    try:
        with path.open("rb") as opened:
            file: BinaryIO = opened
            if not path.is_file():  # a pipe has no size, and can be read only once
                limit = min(limit or MAX_TEXT_BYTES, MAX_TEXT_BYTES)
                file = io.BytesIO(opened.read(limit + 1))
            require_size(path, file.seek(0, os.SEEK_END), limit)
            encoding = _encoding(path, file)
            file.seek(0)
            with io.TextIOWrapper(file, encoding) as text:
                yield text
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise ConfigError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252") from error


def typed_lines(stream: BinaryIO) -> Iterator[str]:
    """The lines of standard input, each as soon as it is typed."""
    first, limit = True, MAX_REPLY_CHARACTERS
    while data := stream.readline(limit + 1):
        if wide := first and _utf16(data):  # nobody types that: it is a file
            data += stream.read(limit + 1)
        if len(data) > limit:
            raise ConfigError(f"standard input has a line of more than {limit:,} bytes")
        try:
            text = data.decode(wide or "utf-8-sig")
        except UnicodeError:
            text = data.decode(wide or "cp1252", "replace")
        first = False
        yield from io.StringIO(text, newline=None)


def _utf16(start: bytes) -> str | None:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    zeros = tuple(byte == 0 for byte in start[:2])
    return (
        "utf-16-le" if zeros == (False, True) else "utf-16-be" if zeros == (True, False) else None
    )


def _encoding(path: Path, file: BinaryIO) -> str:
    file.seek(0)
    if (start := file.read(4)).startswith(_NOT_TEXT):
        raise ConfigError(f"{path} is not plain text; unpack it, or save it as text in UTF-8")
    if wide := _utf16(start):
        return wide
    file.seek(0)
    chunks = iter(lambda: file.read(_CHUNK), b"")
    good, stray, line = (
        0,
        0,
        1,
    )  # characters beyond ASCII; bytes that are no UTF-8; their first line
    for text in codecs.iterdecode(chunks, "utf-8", "surrogateescape"):
        valid, count = (text, 0) if text.isascii() else _STRAY_BYTE.subn("", text)
        if not stray:
            line += (_STRAY_BYTE.split(text, 1)[0] if count else text).count("\n")
        good, stray = good + len(valid) - len(valid.encode("ascii", "ignore")), stray + count
    if stray and (good >= stray or start.startswith(codecs.BOM_UTF8)):
        raise ConfigError(
            f"{path}, line {line}: this line is not in UTF-8, as other text in the file is; "
            "save all of it in one encoding"
        )
    return "cp1252" if stray else "utf-8-sig"
