"""Finds WebShop's files, and reads them one product at a time."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mage_pl import ConfigError
from mage_pl.support import user_path
from mage_plugins.envs.shared.splits import named_split
from mage_plugins.envs.shared.unusable import Unusable
from mage_plugins.envs.webshop.entries import entries
from mage_plugins.envs.webshop.goals import Instruction, Source, read_instruction
from mage_plugins.envs.webshop.products import Product, read_product, texts

log = logging.getLogger(__name__)
_PRODUCTS, _ATTRIBUTES = "items_shuffle", "items_ins_v2"
_FETCH = (
    f"Fetch {_PRODUCTS}.json and {_ATTRIBUTES}.json, or their _1000 versions, as "
    "https://github.com/princeton-nlp/WebShop describes; put them in {folder}, "
    "or name their folder with --data.env.path"
)
Listing = tuple[Product, list[tuple[Source, Instruction]]]


@dataclass(frozen=True)
class Sources:
    """The files of one catalogue. The last three may not exist."""

    products: Path
    attributes: Path
    human_goals: Path
    nouns: Path
    colors: Path

    def listings(self) -> Iterator[Listing]:
        """Each product with its instructions. As in WebShop, bad and repeated ASINs are skipped."""
        attributes, human, nouns = map(ByAsin, (self.attributes, self.human_goals, self.nouns))
        seen: set[str] = set()
        skipped: list[str] = []
        unusable = Unusable("products")
        for place, _, row in entries(self.products, "[]"):
            with unusable.catching():
                with _blaming(place):
                    asin = row["asin"]
                    if asin == "nan" or not 0 < len(asin) <= 10 or asin in seen:
                        skipped.append(place)
                        continue
                with attributes.row(asin, {}) as about:
                    tags = texts(about.get("attributes") or [], "attributes")
                    found: list[tuple[Source, Instruction | None]]
                    found = [("synthetic", read_instruction(about, "synthetic"))]
                with human.row(asin, []) as written:
                    found += [("human", read_instruction(goal, "human")) for goal in written]
                with nouns.row(asin, None) as words:
                    title_nouns = None if words is None else texts(words, asin)
                with _blaming(place):
                    product = read_product(row, tags, title_nouns)
                seen.add(asin)
                yield product, [(source, one) for source, one in found if one]
        unusable.settle(len(seen))
        if not seen:
            raise ConfigError(f"{self.products} has no product with an ASIN of 1 to 10 characters")
        if skipped:
            message = "Skipped %d rows with a bad or repeated ASIN; the first is %s"
            log.warning(message, len(skipped), skipped[0])

    def color_words(self) -> list[str] | None:
        if not self.colors.exists():
            return None
        words = []
        for place, _, word in entries(self.colors, "[]"):
            with _blaming(place):
                words += texts([word], "colors")
        return words


def find(path: str) -> Sources:
    """`path` is a file of products, or a folder; the whole catalogue is preferred to a part."""
    place = user_path(path).absolute()
    products = place if place.is_file() else _first(place, _PRODUCTS)
    if products is None:
        folder = place.parent if place.suffix == ".json" else place
        raise ConfigError(f"no WebShop products at {place}. {_FETCH.format(folder=folder)}")
    folder = products.parent
    twin = products.with_name(products.name.replace(_PRODUCTS, _ATTRIBUTES))
    attributes = twin if twin != products and twin.is_file() else _first(folder, _ATTRIBUTES)
    if attributes is None:
        raise ConfigError(f"no {_ATTRIBUTES}*.json in {folder}. {_FETCH.format(folder=folder)}")
    optional = "items_human_ins.json", "title_nouns.json", "colors.json"
    return Sources(products, attributes, *(folder / name for name in optional))


def _first(folder: Path, stem: str) -> Path | None:
    found = folder.glob(f"{stem}*.json")
    return min(found, key=lambda file: (named_split(file) == "test", file), default=None)


class ByAsin:
    """A file of rows by ASIN. They are held as JSON, which is far smaller than objects."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows: dict[str, tuple[str, str]] = {}
        for place, asin, row in entries(path, "{}") if path.exists() else ():
            if asin in self._rows:
                raise ConfigError(f"{place}: the key `{asin}` is given twice")
            with _blaming(place):
                self._rows[asin] = place.removeprefix(str(path)), json.dumps(row, default=float)

    @contextmanager
    def row(self, asin: str, default: object) -> Iterator[Any]:
        place, row = self._rows.pop(asin, ("", None))
        with _blaming(f"{self._path}{place}"):
            yield default if row is None else json.loads(row)


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise ConfigError(f"{place}: the entry has no {error}") from error
    except (AttributeError, RecursionError, TypeError, ValueError) as error:
        raise ConfigError(f"{place}: malformed entry: {error}") from error
