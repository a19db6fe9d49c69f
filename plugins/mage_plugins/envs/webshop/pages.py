"""One shopper's way through the site: the pages, and what each action does."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from mage_plugins.envs.webshop.catalogue import Catalogue
from mage_plugins.envs.webshop.products import Product

PER_PAGE = 10
_HOME, _PREVIOUS, _NEXT, _BUY = "Back to Search", "< Prev", "Next >", "Buy Now"
_joined = " [SEP] ".join
_TABS = ("Description", "Features", "Reviews")
_TITLE_WORDS = 8
_ACTION = re.compile(r"(search|click)\s*\[(.+)\]")


@dataclass
class Visit:
    """The page is the deepest of `results`, `item` and `tab` that is set, or else the start.

    Attributes:
        numbered: A product is opened by its place on the page, and not by its ASIN.
    """

    catalogue: Catalogue
    numbered: bool = False
    results: list[str] | None = None
    page: int = 1
    item: Product | None = None
    tab: str | None = None
    chosen: dict[str, str] = field(default_factory=dict)
    bought: Product | None = None

    def parts(self) -> list[str]:
        """The page's texts, after the goal."""
        if self.results is None:
            return ["Search"]
        if self.item is None:
            parts = [f"Page {self.page} (Total results: {len(self.results)})", *self._buttons()]
            for product in map(self.catalogue.product, self._shown()):
                parts += [product.asin, product.title, product.price_tag]
        elif self.tab is None:
            parts = [_PREVIOUS]
            for name, values in self.item.options.items():
                parts += [name, *values]
            parts += [self.item.title, f"Price: {self.item.price_tag}", "Rating: N.A."]
            parts += [*_TABS, _BUY]
        else:
            tabs = {"description": [self.item.description], "features": self.item.bullets}
            parts = [_PREVIOUS, *tabs.get(self.tab, [])]
        return [_HOME, *filter(None, map(str.strip, parts))]

    def clickables(self) -> list[str]:
        """What a click acts on. The start has nothing: its button needs words."""
        if self.results is None:
            return []
        links: Sequence[str] = list(self.links())
        if self.item:
            links = [] if self.tab else [v for values in self.item.options.values() for v in values]
        return list(dict.fromkeys(x.lower() for x in [_HOME, *self._buttons(), *links] if x))

    def links(self) -> dict[str, str]:
        """The ASINs on this page of results, by what a click calls them."""
        shown = enumerate(self._shown(), 1)
        return {str(place) if self.numbered else asin.lower(): asin for place, asin in shown}

    def act(self, action: str) -> bool:
        """Whether the page understood the action."""
        if not (found := _ACTION.match(action.lower())):
            return False
        verb, target = found.groups()
        if verb == "search":
            self._list(self.catalogue.search(target))
        elif target in self.clickables():
            self._click(target)
        else:
            return False
        return True

    def _click(self, target: str) -> None:
        if target == _HOME.lower():
            self._list(None)
        elif self.item is None:
            if target in (_PREVIOUS.lower(), _NEXT.lower()):
                self.page += 1 if target == _NEXT.lower() else -1
            else:
                self.item = self.catalogue.product(self.links()[target])
        elif target == _PREVIOUS.lower():
            if self.tab is None:
                self.item, self.chosen = None, {}
            self.tab = None
        elif target == _BUY.lower():
            self.bought = self.item
        elif target in map(str.lower, _TABS):
            self.tab = target
        else:
            self.chosen[option_named(self.item, target)] = target

    def _list(self, results: list[str] | None) -> None:
        self.results, self.page, self.item, self.tab, self.chosen = results, 1, None, None, {}

    def _buttons(self) -> list[str]:
        if self.item is None:
            return [_PREVIOUS, _NEXT] if self.page > 1 else [_NEXT]
        return [_PREVIOUS] if self.tab else [_PREVIOUS, *_TABS, _BUY]

    def _shown(self) -> list[str]:
        return (self.results or [])[(self.page - 1) * PER_PAGE : self.page * PER_PAGE]


def option_named(product: Product, value: str) -> str:
    """The option that a click on `value` sets: the last, if several offer it."""
    return [name for name, values in product.options.items() if value in values][-1]


def quoted_page(visit: Visit) -> str:
    return _joined([f"'{part}'" for part in visit.parts()])


def compact_page(visit: Visit) -> str:
    """With no markup and no buttons. Results have short titles, and prices in whole dollars."""
    if visit.results is None:
        return "Search"
    if visit.item is None:
        listed = ((name, visit.catalogue.product(asin)) for name, asin in visit.links().items())
        lines = [f"{name} {short_title(one)} ${math.ceil(one.price)}" for name, one in listed]
        return "\n".join([f"Page {visit.page}", *lines])
    if visit.tab:
        return "\n".join(visit.parts()[2:]) or "Nothing here."
    options = (f"{name}: {', '.join(values)}" for name, values in visit.item.options.items())
    return "\n".join([f"{visit.item.title} {visit.item.price_tag}", *options])


def short_title(product: Product) -> str:
    return " ".join(product.title.lower().split()[:_TITLE_WORDS])


def reminder(visit: Visit) -> str:
    if visit.numbered:
        return "As above."
    if visit.item:
        return f"The {visit.tab or 'page'} of {visit.item.asin}, as above."
    return quoted_page(visit) if visit.results is None else f"Page {visit.page}, as above."


def full_page(visit: Visit, goal: str) -> str:
    banner = ["WebShop"] if visit.results is None else []
    return _joined([*banner, "Instruction:", goal, *visit.parts()])


def receipt(asin: str, chosen: dict[str, str], score: float) -> str:
    """WebShop's last page, with its spelling, and with the fields that it leaves empty."""
    thanks = ["Thank you for shopping with us!", "Your code:", "None"]
    thanks += ["(Paste it in your MTurk interface.)"]
    purchase = ["Purchased", "asin", asin, "options", json.dumps(chosen, sort_keys=True)]
    for name in ("attrs", "category", "query", "product category"):
        purchase += [name, "None"]
    target = ["Target", "asin", "options", "attrs", "price upper", "instuction text", "category"]
    target += ["product category", "query", "Goal", "None"]
    reward = ["Reward", "Your score (min 0.0, max 1.0)", str(score), "Reward Details", "None"]
    return _joined([*thanks, *purchase, *target, *reward])
