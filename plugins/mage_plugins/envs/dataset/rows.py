"""A data set's rows, from files or from Python, in TRL's layout."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mage_pl import ConfigError, Message
from mage_pl.support import unknown
from mage_plugins.envs.shared.splits import key_of
from mage_plugins.envs.shared.table import Row, plain_name, read_table, row_of
from mage_plugins.envs.shared.unusable import Unusable

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_BETWEEN = "\n<|end|><|role|>\n"  # about what a chat template puts between two messages
_NUMBER_TYPES = (
    (int, r"0|-?[1-9]\d{0,17}"),
    (float, r"-?(?:0|[1-9]\d{0,17})(?:\.\d+)?(?:[eE][-+]?\d\d?)?"),
)


@dataclass(frozen=True)
class Example:
    """`prompt` is as the data has it, and `columns` are the others, under their own names."""

    place: str
    prompt: str | list[dict[str, Any]]
    messages: tuple[Message, ...]
    columns: Mapping[str, Any]
    pack: str = ""

    @property
    def text(self) -> str:
        return _BETWEEN.join(message.content for message in self.messages)

    @property
    def key(self) -> str:
        return self.pack or key_of(self.text)

    def column(self, name: str) -> str:
        """Its text, whatever the case of its name."""
        found = (cell for own, cell in self.columns.items() if plain_name(own) == plain_name(name))
        return next((str(cell) for cell in found if cell is not None), "")


def from_file(file: Path, prompt_column: str) -> list[Example]:
    rows = list(read_table(file, [plain_name(prompt_column)], typed=True))
    examples = _examples(rows, prompt_column)
    return _with_numbers(examples) if rows[0].separator else examples


def from_python(records: Any, name: str, prompt_column: str) -> list[Example]:
    if isinstance(records, str | Mapping) or not (hasattr(records, "__len__") and len(records)):
        raise ConfigError(f"{name} must be a datasets.Dataset or a list of dicts, with a row in it")
    rows = (row_of(f"{name}[{number}]", record) for number, record in enumerate(records))
    return _examples(rows, prompt_column)


def in_packs(examples: list[Example], column: str | None) -> list[Example]:
    if column is None:
        return examples
    packed = [replace(example, pack=example.column(column).strip()) for example in examples]
    for example in (example for example in packed if not example.pack):
        raise ConfigError(f"{example.place}: it has no `{column}`, which is data.env.pack_column")
    return packed


def _examples(rows: Iterable[Row], prompt_column: str) -> list[Example]:
    """A row that is repeated whole counts once."""
    unusable, usable, found = Unusable("rows"), 0, dict[str, Example]()
    for row in rows:
        with unusable.catching():
            example, usable = _example(row, prompt_column), usable + 1
            found.setdefault(repr((example.prompt, example.columns)), example)
    unusable.settle(usable)
    return list(found.values())


def _example(row: Row, prompt_column: str) -> Example:
    if not row.has(column := plain_name(prompt_column)):
        missing = unknown("column", prompt_column, row.names)
        raise ConfigError(f"{row.place}: {missing} Or set data.env.prompt_column")
    prompt = row.value(column)
    if isinstance(prompt, list):
        messages = tuple(_message(row, column, message) for message in prompt)
    else:
        messages = (Message("user", prompt := row.text(column)),)
    if not messages or messages[-1].role != "user" or not messages[-1].content.strip():
        fault = (
            "must end with a message of the user's"
            if messages[1:]
            else "is empty, or not the user's"
        )
        raise ConfigError(f"{row.place}: the prompt {fault}")
    cells = zip(row.names, row.cells.items(), strict=True)
    others = {name: cell for name, (plain, cell) in cells if plain != column}
    for name, cell in others.items():
        if isinstance(cell, str):
            row.as_text(cell, name)  # which refuses garbled text
    return Example(row.place, prompt, messages, others)


def _message(row: Row, column: str, message: Any) -> Message:
    if not isinstance(message, dict) or str(message.get("role")) not in _ROLES:
        raise ConfigError(
            f"{row.place}: each message of `{column}` needs a `content`, and a `role` that is "
            "system, user or assistant"
        )
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    if any(isinstance(part, dict) and part.get("text") is None for part in parts):
        raise ConfigError(f"{row.place}: a message of `{column}` has a part that is not text")
    texts = (part["text"] if isinstance(part, dict) else part for part in parts)
    role: Any = _ROLES[message["role"]]
    return Message(role, "".join(row.as_text(text, column) for text in texts))


def _with_numbers(examples: Sequence[Example]) -> list[Example]:
    """As `datasets` reads CSV: an empty cell is `None`, and a column of numbers holds numbers."""
    types: dict[str, Any] = {}
    for name in examples[0].columns:
        cells = [example.columns[name] for example in examples if example.columns[name]]
        fitting = (
            kind for kind, form in _NUMBER_TYPES if all(re.fullmatch(form, c) for c in cells)
        )
        types[name] = next(fitting, str)
    return [
        replace(one, columns={n: types[n](c) if c else None for n, c in one.columns.items()})
        for one in examples
    ]
