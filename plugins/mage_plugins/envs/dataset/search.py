"""The `search` tool, over the user's own documents."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mage_pl import ConfigError, require_range
from mage_pl.support import MAX_TABLE_BYTES, import_extra, read_text, user_path
from mage_plugins.envs.shared.bm25 import Index
from mage_plugins.envs.shared.table import SUFFIXES, read_table

_COLUMNS, _TEXTS = ("text", "contents", "content", "document", "passage"), (".txt", ".md")


@dataclass(kw_only=True)
class Corpus:
    """What the `search` tool searches.

    Args:
        path: A table with a column `text` and perhaps a `title`; a text file, of which each
            paragraph is a document; or a folder of either.
        results: The documents that a search gives.
    """

    path: str
    results: int = 3

    def __post_init__(self) -> None:
        require_range(self, "results", low=1, high=50)

    def prepare(self) -> None:
        self.search("")

    def search(self, query: str) -> str:
        """Search the documents.

        Args:
            query: Words to look for.
        """
        documents, index = self._indexed
        best = index.search(str(query))[: self.results]
        return "\n".join(f"{n}. {documents[d]}" for n, d in enumerate(best, 1)) or "No results."

    @cached_property
    def _indexed(self) -> tuple[list[str], Index]:
        for module in ("bm25s", "Stemmer"):
            import_extra(module, "tools")
        path = user_path(self.path)
        inside = (f for f in sorted(path.rglob("[!.]*")) if f.suffix.lower() in SUFFIXES + _TEXTS)
        files = [path] if path.is_file() else inside
        documents = list(dict.fromkeys(text for file in files for text in _documents(file) if text))
        if not documents:
            raise ConfigError(f"data.env.corpus: no documents at {self.path}")
        return documents, Index.of(documents)


def _documents(file: Path) -> Iterator[str]:
    if file.suffix.lower() not in SUFFIXES:
        paragraphs = re.split(r"\n[^\S\n]*\n", read_text(file, MAX_TABLE_BYTES))
        yield from (" ".join(paragraph.split()) for paragraph in paragraphs)
        return
    for row in read_table(file, (*_COLUMNS, "title")):
        if not (column := next(filter(row.has, _COLUMNS), None)):
            raise ConfigError(f"{row.place}: a document needs one of the columns {_COLUMNS}")
        yield ": ".join(filter(None, (row.text("title").strip(), row.text(column).strip())))
