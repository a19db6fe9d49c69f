"""BM25 search, set up as Lucene's is in WebShop."""

import logging
import re
from array import array
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, Self

from mage_pl.support import import_extra

_RESULTS = 50
_LONGEST_QUERY = 4096  # characters
# As in Lucene, a mark between letters (u.s.a) or between digits (3.5) does not end a word.
_WORD = re.compile(r"\w+(?:(?:(?<=[^\W\d])['.:](?=[^\W\d])|(?<=\d)[.,](?=\d))\w+)*")


class Index:
    def __init__(self, index: Any) -> None:
        self._index = index

    @classmethod
    def of(cls, documents: Iterable[str]) -> Self:
        stem, vocabulary = cache(_stemmer().stemWord), {"": 0}
        terms = [
            array("i", [vocabulary.setdefault(stem(w), len(vocabulary)) for w in _words(text)])
            for text in documents
        ]
        index = _bm25s().BM25(k1=0.9, b=0.4, method="lucene")
        index.index((terms, vocabulary), show_progress=False)
        return cls(index)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """It is mapped from disk."""
        return cls(_bm25s().BM25.load(folder, mmap=True))

    def save(self, folder: Path) -> None:
        self._index.save(folder, show_progress=False)

    def search(self, query: str) -> list[int]:
        """The numbers of the best documents that share a word with the query. Ties go by number."""
        stems = _stemmer().stemWords(_words(query[:_LONGEST_QUERY]))
        if not (terms := self._index.get_tokens_ids([stem for stem in stems if stem])):
            return []
        scores = self._index.get_scores_from_ids(terms)
        found = scores.nonzero()[0]
        if len(found) > _RESULTS:
            best = scores[found]
            best.partition(-_RESULTS)
            found = found[scores[found] >= best[-_RESULTS]]
        return list(found[(-scores[found]).argsort(kind="stable")][:_RESULTS].tolist())


def _words(text: str) -> list[str]:
    found = _WORD.findall(text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    stop_words = frozenset(_bm25s().stopwords.STOPWORDS_EN)
    return [word for whole in found if (word := whole.removesuffix("'s")) not in stop_words]


def _stemmer() -> Any:
    return import_extra("Stemmer", "webshop").Stemmer("porter")


@cache
def _bm25s() -> Any:
    module = import_extra("bm25s", "webshop")
    logging.getLogger("bm25s").setLevel(logging.WARNING)  # it sets itself to DEBUG
    return module
