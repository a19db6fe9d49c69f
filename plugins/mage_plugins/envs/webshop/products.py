"""A product, and how it is read from a row of WebShop's files."""

import re
from dataclasses import dataclass
from typing import Any

from mage_pl.support import uniform

_DEFAULT_PRICE = 100.0


@dataclass(frozen=True, kw_only=True)
class Product:
    """`prices` is one price or a range. `nouns` are the title's, if the data gives them."""

    asin: str
    title: str
    description: str
    bullets: list[str]
    prices: list[float]
    options: dict[str, list[str]]
    query: str
    category: str
    attributes: list[str]
    nouns: list[str] | None

    @property
    def price(self) -> float:
        """What a buyer pays. Within a range, the ASIN alone decides it."""
        low, high = self.prices[0], self.prices[-1]
        return low + (high - low) * uniform("price", self.asin)

    @property
    def price_tag(self) -> str:
        return " to ".join(f"${price}" for price in self.prices)

    @property
    def searched_text(self) -> str:
        options = (f"{name}: {', '.join(values)}" for name, values in self.options.items())
        return " ".join([self.title, self.description, *self.bullets[:1], ", and ".join(options)])


def read_product(row: dict[str, Any], attributes: list[str], nouns: list[str] | None) -> Product:
    bullets = row["small_description"] or []
    return Product(
        asin=text(row, "asin"),
        title=text(row, "name"),
        description=text(row, "full_description"),
        bullets=[bullets] if isinstance(bullets, str) else texts(bullets, "small_description"),
        prices=_prices(row.get("pricing")),
        options={
            name.lower(): [text(v, "value").strip().replace("/", " | ").lower() for v in values]
            for name, values in (row["customization_options"] or {}).items()
            if values is not None
        },
        query=text(row, "query").lower().strip(),
        category=text(row, "product_category"),
        attributes=attributes,
        nouns=nouns,
    )


def text(row: dict[str, Any], key: str) -> str:
    value = "" if row[key] is None else row[key]
    if not isinstance(value, str):
        raise ValueError(f"`{key}` must be text, got {value!r:.60}")
    return value.encode(errors="replace").decode()  # scraped text may hold half an emoji


def texts(value: Any, name: str) -> list[str]:
    if not isinstance(value, list):
        raise ValueError(f"`{name}` must be a list of texts, got {value!r:.60}")
    return [text({name: item}, name) for item in value]


def _prices(pricing: Any) -> list[float]:
    if not pricing:
        return [_DEFAULT_PRICE]
    if not (found := re.findall(r"\$\s*(\d[\d,]*(?:\.\d+)?|\.\d+)", str(pricing))):
        raise ValueError(f"`pricing` must be like $16.82 or $16.82 - $35.00, got {pricing!r:.60}")
    return [float(price.replace(",", "")) for price in found[:2]]
