"""Products, goals and the search index: built once in the cache, then read from disk on demand."""

import json
import logging
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from mage_pl import RunError, Split
from mage_pl.support import cache_folder, derive, new_folder
from mage_plugins.envs.shared.bm25 import Index
from mage_plugins.envs.shared.splits import warn_if_named_for_tests
from mage_plugins.envs.webshop import reward
from mage_plugins.envs.webshop.goals import Goal, Instruction, Source, split_of
from mage_plugins.envs.webshop.products import Product
from mage_plugins.envs.webshop.sources import Sources

log = logging.getLogger(__name__)
_VERSION = 1
_DATABASE = "catalogue.sqlite"
# A row of `instructions` stands for the goals from number `first` up to `beyond` of its split.
_TABLES = """
CREATE TABLE products (number INTEGER PRIMARY KEY, asin TEXT UNIQUE, tagged INTEGER, fields TEXT);
CREATE INDEX tagged ON products (tagged);
CREATE TABLE instructions (
    source TEXT, split TEXT, first INTEGER, beyond INTEGER, asin TEXT, fields TEXT,
    PRIMARY KEY (source, split, beyond)
);
"""


class Catalogue:
    """Read-only, so that all episodes share one."""

    def __init__(self, folder: Path, colors: list[str] | None) -> None:
        self.colors = reward.COLORS if colors is None else tuple(colors)
        self._index = Index.load(folder)
        address = f"{(folder / _DATABASE).absolute().as_uri()}?immutable=1"
        self._database = sqlite3.connect(address, uri=True, check_same_thread=False)
        untagged = self._database.execute("SELECT 1 FROM products WHERE tagged = 0").fetchone()
        self.has_all_nouns = untagged is None
        self._spans: dict[tuple[Source, Split], list[range]] = {}

    def product(self, asin: str) -> Product:
        query = "SELECT fields FROM products WHERE asin = ?"
        return Product(**json.loads(self._database.execute(query, [asin]).fetchone()[0]))

    def search(self, words: str) -> list[str]:
        """The ASINs of the best matches."""
        query = "SELECT asin FROM products WHERE number = ?"
        return [self._database.execute(query, [n]).fetchone()[0] for n in self._index.search(words)]

    def count(self, source: Source, split: Split) -> int:
        query = "SELECT max(beyond) FROM instructions WHERE source = ? AND split = ?"
        return int(self._database.execute(query, [source, split]).fetchone()[0] or 0)

    def spans(self, source: Source, split: Split) -> list[range]:
        """For each instruction, the numbers of its goals."""
        if (source, split) not in self._spans:
            query = (
                "SELECT first, beyond FROM instructions "
                "WHERE source = ? AND split = ? ORDER BY beyond"
            )
            rows = self._database.execute(query, [source, split])
            self._spans[source, split] = [range(*row) for row in rows]
        return self._spans[source, split]

    def goal(self, source: Source, split: Split, index: int) -> Goal:
        first, asin, fields = self.instruction(source, split, index)
        return Instruction(**json.loads(fields)).goal(self.product(asin), index - first)

    def instruction(self, source: Source, split: Split, index: int) -> tuple[int, str, str]:
        """Of the one that a goal comes from: its first goal's number, its ASIN and its fields."""
        query = (
            "SELECT first, asin, fields FROM instructions "
            "WHERE source = ? AND split = ? AND beyond > ? ORDER BY beyond LIMIT 1"
        )
        if not (row := self._database.execute(query, [source, split, index]).fetchone()):
            raise IndexError(f"the {split} split has no {source} goal {index}")
        return row[0], row[1], row[2]


def open_catalogue(sources: Sources) -> Catalogue:
    """The cache's key is each file's place, size and time: hashing gigabytes would be slow."""
    files = [(path.resolve(), path.stat()) for path in vars(sources).values() if path.exists()]
    key = derive(*(f"{path} {stat.st_size} {stat.st_mtime_ns}" for path, stat in files))
    return _opened(sources, cache_folder() / f"webshop-v{_VERSION}-{key:014x}")


@lru_cache(8)
def _opened(sources: Sources, folder: Path) -> Catalogue:
    warn_if_named_for_tests(sources.products)
    colors = sources.color_words()
    try:
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not folder.exists():  # another rank may have built it meanwhile
                    _build(sources, folder)
    except (OSError, sqlite3.Error) as error:
        raise RunError(f"cannot write {folder}: {error}; MAGE_CACHE moves the cache") from error
    try:
        return Catalogue(folder, colors)
    except (OSError, EOFError, json.JSONDecodeError, sqlite3.Error) as error:
        raise RunError(f"cannot read {folder}: {error}; delete it to index again") from error


def _build(sources: Sources, folder: Path) -> None:
    log.info("Indexing %s, once, into %s", sources.products, folder)
    with new_folder(folder) as partial, closing(sqlite3.connect(partial / _DATABASE)) as database:
        database.executescript(_TABLES)
        Index.of(_stored(sources, database)).save(partial)
        database.commit()


def _stored(sources: Sources, database: sqlite3.Connection) -> Iterator[str]:
    """Store each product, and yield its text for the index."""
    counts: Counter[tuple[Source, Split]] = Counter()
    for number, (product, instructions) in enumerate(sources.listings()):
        row = number, product.asin, product.nouns is not None, json.dumps(vars(product))
        database.execute("INSERT INTO products VALUES (?, ?, ?, ?)", row)
        for source, instruction in instructions:
            key = source, split_of(product.asin)
            first = counts[key]
            counts[key] += instruction.count(product)
            if counts[key] > first:
                goals = *key, first, counts[key], product.asin, json.dumps(vars(instruction))
                database.execute("INSERT INTO instructions VALUES (?, ?, ?, ?, ?, ?)", goals)
        yield product.searched_text
