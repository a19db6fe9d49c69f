"""A meta-episode's entries, searched by meaning. Each text is embedded once, however many are."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from mage_pl import Episode
from mage_plugins.retrieval import embedder

Entries = list[tuple[str, Any]]  # each one's text, and what it stands for
_indexes: dict[tuple[int, str, Any], "Index"] = {}


class Index:
    def __init__(self, model: str, lister: Callable[[Sequence[Episode]], Entries]) -> None:
        self._model, self._lister = model, lister
        self._vectors: dict[str, Any] = {}
        self._last: Callable[[], Episode | None] = lambda: None
        self._kept: Any = None
        self._entries: Entries = []
        self._matrix: Any = None

    def nearest(self, episodes: Sequence[Episode], query: str, count: int) -> list[Any]:
        """What the entries nearest by cosine stand for, in order. Of equals, the later leads."""
        import numpy  # `mage plugins` does without it

        if (last := episodes[-1]) is not self._last() or last.kept is not self._kept:
            self._last, self._kept = weakref.ref(last), last.kept
            self._entries, self._matrix = self._lister(episodes), None
        if len(self._entries) < 2:
            return [entry for _, entry in self._entries]
        if self._matrix is None:
            texts, known = [text for text, _ in self._entries], self._vectors
            self._vectors = {t: known[t] if t in known else self._embed(t) for t in texts}
            self._matrix = numpy.stack([self._vectors[text] for text in texts])
        # Not by BLAS, in which equal rows may round apart.
        scores = numpy.einsum("ij,j->i", self._matrix, self._embed(query))
        return [self._entries[n][1] for n in scores.argsort(kind="stable")[::-1][:count]]

    def _embed(self, text: str) -> Any:
        return embedder.embed(self._model, text)


def nearest(
    model: str,
    lister: Callable[[Sequence[Episode]], Entries],
    episodes: Sequence[Episode],
    query: str,
    count: int,
) -> list[Any]:
    """Search what `lister` finds in these episodes. Their index lives as long as the first."""
    if not episodes:
        return []
    if (key := (id(episodes[0]), model, lister)) not in _indexes:
        _indexes[key] = Index(model, lister)
        weakref.finalize(episodes[0], _indexes.pop, key)
    return _indexes[key].nearest(episodes, query, count)
