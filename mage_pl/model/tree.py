"""A tree of tokens, in which each distinct prefix is one node."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mage_pl.core.messages import Tokens

Path = list[int]  # the nodes of a sequence, one for each token


class TokenTree:
    """Nodes are numbered as they are added, so a node always comes after its ancestors."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self._children: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, ids: Tokens, known: Sequence[int] = ()) -> Path:
        """The path of `ids`. `known` is the path of one of its prefixes."""
        path = self.find(ids, known)
        for token in ids[len(path) :]:
            self._children[path[-1] if path else -1, token] = len(self.tokens)
            self.positions.append(len(path))
            path.append(len(self.tokens))
            self.tokens.append(token)
        return path

    def find(self, ids: Tokens, known: Sequence[int] = ()) -> Path:
        """The path of the longest prefix of `ids` that the tree holds."""
        path = list(known)
        node = path[-1] if path else -1
        for token in ids[len(path) :]:
            if (node := self._children.get((node, token), -1)) < 0:
                break
            path.append(node)
        return path


def visibility(
    paths: Sequence[Path], queries: Sequence[int]
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The nodes of `paths` in order, and which each query sees: itself and its ancestors."""
    keys, columns = np.unique(np.concatenate(paths), return_inverse=True)
    rows = np.repeat(np.arange(len(paths)), [len(path) for path in paths])
    on_path = np.zeros((len(paths), len(keys)), dtype=bool)
    on_path[rows, columns] = True
    asked = np.asarray(queries)
    any_path = on_path[:, np.searchsorted(keys, asked)].argmax(axis=0)
    return keys, on_path[any_path] & (keys <= asked[:, None])
