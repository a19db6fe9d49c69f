"""Reads text as people save it."""

import io
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from mage_pl.core.errors import ConfigError
from mage_pl.files.limits import MAX_REPLY_CHARACTERS, MAX_TEXT_BYTES, require_size

_SAMPLE_BYTES = 2**25
_NOT_TEXT = (b"PK\3\4", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"\0\0", b"\xff\xfe\0\0")
# Windows-1252 can spell nearly any bytes, so these are refused in it.
_SOME_UTF_8 = re.compile(rb"[\xc2-\xc5\xce-\xd1][\x80-\xbf]|[\xe2\xef\xf0][\x80-\xbf]{2}")
_OTHER_SCRIPT = re.compile(
    rb"\0|[^\0-\x7f\x85\x91-\x97\xa0]{4}|[a-z][\x81-\x84\x86-\x90\x9f\xb3\xb9][a-z]{2}"
)
_UNKNOWN = "is not text in UTF-8, UTF-16 or Windows-1252; save all of it in the encoding UTF-8"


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
    """As `read_text`, in pieces. With no limit, the file's start tells its encoding."""
    try:
        with path.open("rb") as file:
            if is_pipe := not path.is_file():  # it has no size, and can be read only once
                limit = min(limit or MAX_TEXT_BYTES, MAX_TEXT_BYTES)
            require_size(path, size := path.stat().st_size, limit)
            data = file.read((limit if is_pipe else size) + 1 if limit else _SAMPLE_BYTES)
            require_size(path, len(data), limit)
            while not data[-2:].isascii() and (rest_of_character := file.read(2)):
                data += rest_of_character
            if not is_pipe:
                file.seek(0)
            yield io.TextIOWrapper(io.BytesIO(data) if is_pipe else file, _encoding(data, path))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise ConfigError(f"{path} {_UNKNOWN}") from error


def typed_lines(stream: io.BufferedIOBase) -> Iterator[str]:
    """The lines of standard input, each as soon as it is typed. All are in one encoding."""
    data, given, limit, has_ended = b"", 0, MAX_REPLY_CHARACTERS, False
    while not has_ended:
        data += (more := stream.read1(limit))
        if max(map(len, data[-2 * limit - 1 :].splitlines()), default=0) > limit:
            raise ConfigError(f"standard input has a line of more than {limit:,} bytes")
        if (has_ended := not more) or more.rstrip(b"\0").endswith((b"\n", b"\r")):
            lines = list(io.TextIOWrapper(io.BytesIO(data), _encoding(data, "standard input")))
            yield from lines[given:]
            given = len(lines)


def _encoding(data: bytes, name: Path | str) -> str:
    """The shortest of the library's readings: its own ranking misreads short texts."""
    if data.startswith(_NOT_TEXT):
        raise ConfigError(f"{name} is not plain text; unpack it, or save it as text in UTF-8")
    known = ["utf_8", "utf_16", "cp1252", *["utf_16_le", "utf_16_be"] * (0 in data)]
    readings = from_bytes(data, steps=1, chunk_size=4, threshold=math.inf, cp_isolation=known)
    found = min(readings, key=lambda reading: len(str(reading).encode()), default=None)
    if found is None or (found.encoding == "cp1252" and _OTHER_SCRIPT.search(data)):
        raise ConfigError(f"{name} {_UNKNOWN}")
    if found.encoding == "cp1252" and _SOME_UTF_8.search(data):
        line = re.split("[\udc80-\udcff]", data.decode(errors="surrogateescape"))[0].count("\n") + 1
        raise ConfigError(
            f"{name}, line {line}: this line is not in UTF-8, as other text is; use one encoding"
        )
    return "utf_8_sig" if found.encoding == "utf_8" else found.encoding
