"""Shows untrusted text in a terminal."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def show(text: str) -> None:
    print(printable(text), flush=True)


def printable(text: str) -> str:
    """A model's text cannot move the cursor, set colours, or reverse a line."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
