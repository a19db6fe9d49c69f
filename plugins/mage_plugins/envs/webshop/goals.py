"""What the shopper is asked to buy. All that is drawn depends on the product's ASIN alone."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from mage_pl import Chance, Split
from mage_pl.support import derive
from mage_plugins.envs.webshop.products import Product, text, texts

Source = Literal["synthetic", "human"]
_NO_LIMIT = 1_000_000.0
_SPLITS: tuple[Split, ...] = ("test", "validation", *("train",) * 8)


@dataclass(frozen=True)
class Goal:
    """A synthetic goal's `options` have names; a human goal's are bare values."""

    product: Product
    text: str
    attributes: list[str]
    options: dict[str, str] | list[str]
    price_limit: float


@dataclass(frozen=True, kw_only=True)
class Instruction:
    """One human goal; or, with no `options`, a goal for each combination of the product's."""

    text: str
    attributes: list[str]
    options: list[str] | None = None

    def count(self, product: Product) -> int:
        return math.prod(map(len, product.options.values())) if self.options is None else 1

    def goal(self, product: Product, number: int) -> Goal:
        words, options = self.text, self.options
        chosen = _combination(product, number) if options is None else {}
        if chosen:
            words += " with " + ", and ".join(f"{name}: {value}" for name, value in chosen.items())
        limit = _price_limit(product.price, Chance(derive("limit", product.asin, self.text)))
        if limit != _NO_LIMIT:
            words += f", and price lower than {limit:.2f} dollars"
        wanted = chosen if options is None else options
        return Goal(product, words, self.attributes, wanted, limit)


def read_instruction(row: dict[str, Any], source: Source) -> Instruction | None:
    """`None` where there is no instruction, or it asks for no attribute."""
    if not (row.get("instruction") and row.get("instruction_attributes")):
        return None
    words = text(row, "instruction")
    attributes = texts(row["instruction_attributes"], "instruction_attributes")
    if source == "synthetic":
        return Instruction(text=words, attributes=attributes)
    options = texts(row["instruction_options"], "instruction_options")
    return Instruction(text=words.strip("."), attributes=attributes, options=options)


def split_of(asin: str) -> Split:
    return _SPLITS[derive("split", asin) % len(_SPLITS)]


def _combination(product: Product, number: int) -> dict[str, str]:
    chosen = {}
    for name, values in sorted(product.options.items()):
        number, place = divmod(number, len(values))
        chosen[name] = values[place]
    return chosen


def _price_limit(price: float, chance: Chance) -> float:
    limits = [float(limit) for limit in range(10, 1000, 10) if limit > price][:4]
    if len(limits) < 2:
        return _NO_LIMIT
    first = chance.choice(limits)
    return max(first, chance.choice([limit for limit in limits if limit != first]))
