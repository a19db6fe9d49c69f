"""Scores a purchase against a goal, as WebShop does."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mage_pl.support import import_extra
from mage_plugins.envs.webshop.goals import Goal
from mage_plugins.envs.webshop.nouns import title_nouns
from mage_plugins.envs.webshop.products import Product

_COLOR_WORDS = """
alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown
burgundy camel camo caramel champagne charcoal cheetah chestnut chocolate christmas coffee cognac
copper coral cranberry cream crystal dark denim eggplant elephant espresso fuchsia gold granite
grape graphite grass gray green grey heather indigo ivory ivy khaki lavender lemon leopard light
lilac lime magenta maroon mauve merlot midnight mint mocha multicolor mushroom mustard natural navy
nude olive orange peach pewter pink plum purple rainbow red rose royal rust sand sapphire seashell
silver skull slate steel stone stonewash sunflower tan taupe teal tiger turquoise violet walnut
wheat white wine yellow
"""
COLORS = tuple(_COLOR_WORDS.split())
_WITHIN = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"
_LATIN_1 = dict.fromkeys(range(128, 256))


@dataclass(frozen=True)
class Score:
    """`total` is from 0 to 1; the rest are its parts."""

    total: float
    type_reward: float
    title_score: float
    query_match: bool
    category_match: bool
    attribute_hits: int
    option_hits: int
    price_ok: bool


def score(
    goal: Goal, bought: Product, options: Iterable[str], price: float, colors: Sequence[str]
) -> Score:
    wanted = title_nouns(goal.product)
    title = len(set(wanted) & set(title_nouns(bought))) / len(wanted) if wanted else 0.2
    query = bought.query == goal.product.query
    ours, theirs = (set(map(str.strip, p.category.split(_WITHIN))) for p in (bought, goal.product))
    category = len(ours & theirs) >= 2
    if title < 0.1:
        type_reward = 0.1 if title else 0.0
    else:
        type_reward = 1.0 if title > 0.2 or query or category else 0.5
    attributes = sum(_has_attribute(bought, attribute) for attribute in goal.attributes)
    hits, price_ok = option_hits(goal, options, colors), price <= goal.price_limit
    share = (attributes + hits + price_ok) / (len(goal.attributes) + len(goal.options) + 1)
    total = share * type_reward
    return Score(total, type_reward, title, query, category, attributes, hits, price_ok)


def option_hits(goal: Goal, options: Iterable[str], colors: Sequence[str]) -> int:
    chosen = [_color(value, colors) for value in options]
    if isinstance(goal.options, dict):
        wanted = [v if v in colors else f"{name} {v}" for name, v in goal.options.items()]
    else:
        wanted = [_color(value, colors) for value in goal.options]
    return sum(any(_match(value, want) for value in chosen) for want in wanted)


def _has_attribute(product: Product, attribute: str) -> bool:
    written = product.title, " ".join(product.bullets), product.description
    return any(_match(own, attribute) for own in product.attributes) or any(
        attribute in text.lower() for text in written
    )


def _color(value: str, colors: Sequence[str]) -> str:
    return next((color for color in colors if color in value), value)


def _match(first: str, second: str) -> bool:
    words = (re.sub(r"\W", " ", text.translate(_LATIN_1)).lower() for text in (first, second))
    return bool(round(import_extra("rapidfuzz.fuzz", "webshop").token_set_ratio(*words)) > 85)
