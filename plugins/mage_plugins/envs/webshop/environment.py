"""WebShop, in this process: no Java and no server."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from mage_pl import (
    Chance,
    ConfigError,
    Environment,
    Observation,
    Outcome,
    Play,
    Seen,
    Split,
    Task,
    require_positive,
)
from mage_pl.support import derive, import_extra, without_markdown
from mage_plugins.envs.webshop import nouns, pages, reward, sources
from mage_plugins.envs.webshop.catalogue import Catalogue, open_catalogue
from mage_plugins.envs.webshop.goals import Goal
from mage_plugins.envs.webshop.products import Product

_WIN = 10.0
_BOUGHT = re.compile(r"You bought result (\d+) ")
_RULES = (
    "You are in a web shop. Buy the product that the instruction asks for, with the right "
    "options, within {turns} turns. search[words] searches the shop. click[name] presses a "
    "button, opens a product by its code, or selects an option; the page does not show what is "
    "selected. click[buy now] ends the episode.\nInstruction: {goal}"
)


@dataclass(kw_only=True)
class WebShop(Environment):
    """Search a shop and buy what an instruction asks for. A perfect purchase pays 10.

    Args:
        path: The folder of WebShop's files, or one file of products in it.
        goals: Those made from attributes and options, or those that people wrote.
        page_style: `quoted` is MAGE's text, without the goal; `brief` is the same, but only
            names a page that the episode has already shown; `compact` does that too, and has
            numbered results with short titles; `full` is WebShop's own.
        suggest_search: List a search for the instruction, so that `choice` decoding can begin.
        max_turns: Replies in an episode.
        goals_each: Train on this many goals of each instruction, so that a product with many
            options is drawn no more often than another. Null trains on every goal once.
    """

    notes = ("won", "lost")
    takes_any_reply = True
    path: str = "data/webshop"
    goals: Literal["synthetic", "human"] = "synthetic"
    page_style: Literal["quoted", "brief", "compact", "full"] = "quoted"
    suggest_search: bool = False
    max_turns: int = 12
    goals_each: int | None = None

    def __post_init__(self) -> None:
        require_positive(self, "max_turns", "goals_each")

    def prepare(self) -> None:
        for module in ("bm25s", "ijson", "Stemmer", "rapidfuzz"):
            import_extra(module, "webshop")
        files = sources.find(self.path)
        if self.goals == "human" and not files.human_goals.exists():
            raise ConfigError(f"human goals need {files.human_goals}; fetch it with the products")
        _catalogue_at.cache_clear()  # the files may have changed
        if not files.nouns.exists():  # said before a long build
            nouns.require_tagger(files.nouns)
        if not self._catalogue.has_all_nouns:
            nouns.require_tagger(files.nouns)

    def size(self, split: Split) -> int:
        if self.goals_each and split == "train":
            return self.goals_each * len(self._catalogue.spans(self.goals, split))
        return self._catalogue.count(self.goals, split)

    def independent_unit(self, task: Task) -> str:
        """The goals for one product are won or lost much alike."""
        return self._catalogue.instruction(self.goals, task.split, self._number(task))[1]

    def rules(self, task: Task) -> str:
        return _RULES.format(turns=self.max_turns, goal=self._goal(task).text)

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        goal, understood = self._goal(task), True
        visit = pages.Visit(self._catalogue, numbered=self.page_style == "compact")
        shown: set[str] = set()
        for _ in range(self.max_turns):
            actions = tuple(f"click[{name}]" for name in visit.clickables())
            if self.suggest_search and not actions:
                actions = (_search(goal.text),)
            page = self._page(visit, goal)
            repeats = self.page_style in ("brief", "compact") and page in shown
            text = pages.reminder(visit) if repeats else page
            shown.add(page)
            action = yield Observation(text, actions, page, invalid=not understood, forfeit=0.0)
            understood = visit.act(without_markdown(action))
            if visit.bought:
                return self._purchase(visit, visit.bought, goal)
        return Outcome("You ran out of turns.", 0.0, False, "lost", not understood, {"score": 0.0})

    def expert(self, task: Task, seen: Seen) -> str | None:
        """It searches for the instruction. It knows the product, and clicks its way there."""
        goal, catalogue = self._goal(task), self._catalogue
        product, results = goal.product, catalogue.search(goal.text)
        clicks = []
        if product.asin in results:
            page, place = divmod(results.index(product.asin), pages.PER_PAGE)
            link = str(place + 1) if self.page_style == "compact" else product.asin.lower()
            clicks = [*["next >"] * page, link, *_best_options(goal, catalogue.colors), "buy now"]
        plan = [_search(goal.text), *(f"click[{name}]" for name in clicks)]
        return next(iter(plan[len(seen[-1]) - 1 :]), None)

    def true_note(self, seen: Seen) -> str | None:
        """Where results are numbered: which was bought, how that went, and which to buy next."""
        if not (isinstance(end := seen[-1][-1], Outcome) and (found := _BOUGHT.match(end.text))):
            return None
        note, place = f"Result {found[1]} {end.note}.", int(found[1]) + (not end.success)
        return f"{note} Next: click[{place}]" if place <= pages.PER_PAGE else note

    def secrets(self, task: Task, start: Chance) -> Sequence[str]:
        return (self._goal(task).product.asin,)

    @property
    def _catalogue(self) -> Catalogue:
        return _catalogue_at(os.path.abspath(os.path.expanduser(self.path)))

    def _goal(self, task: Task) -> Goal:
        return self._catalogue.goal(self.goals, task.split, self._number(task))

    def _number(self, task: Task) -> int:
        """Of its goal, among all that the split has."""
        if not (self.goals_each and task.split == "train"):
            return task.index
        span = self._catalogue.spans(self.goals, task.split)[task.index // self.goals_each]
        return span[derive("goal", task.index) % len(span)]

    def _page(self, visit: pages.Visit, goal: Goal) -> str:
        if self.page_style == "compact":
            return pages.compact_page(visit)
        full = self.page_style == "full"
        return pages.full_page(visit, goal.text) if full else pages.quoted_page(visit)

    def _purchase(self, visit: pages.Visit, bought: Product, goal: Goal) -> Outcome:
        chosen, colors = visit.chosen, visit.catalogue.colors
        score = reward.score(goal, bought, chosen.values(), bought.price, colors).total
        if self.page_style == "full":
            text = pages.receipt(bought.asin, chosen, score)
        else:
            options = "".join(f", {name}: {value}" for name, value in chosen.items())
            what = bought.asin
            if visit.numbered:
                place = (visit.results or []).index(what) + 1
                what = f"result {place} ({pages.short_title(bought)})"
            text = f"You bought {what}{options}. Score: {score:.2f} of 1."
        won = score == 1
        return Outcome(text, _WIN * won, won, "won" if won else "lost", metrics={"score": score})


@lru_cache(8)
def _catalogue_at(path: str) -> Catalogue:
    return open_catalogue(sources.find(path))


def _search(words: str) -> str:
    return f"search[{' '.join(words.lower().split())}]"


def _best_options(goal: Goal, colors: Sequence[str]) -> list[str]:
    """For each option in turn, the value that adds the most hits; of equals, one that is asked."""
    asked = list(goal.options.values()) if isinstance(goal.options, dict) else goal.options
    chosen: list[str] = []
    for name, offered in goal.product.options.items():
        values = [v for v in offered if v and pages.option_named(goal.product, v) == name]
        ranks = {v: (reward.option_hits(goal, [*chosen, v], colors), v in asked) for v in values}
        if values:
            chosen.append(max(values, key=ranks.__getitem__))
    return chosen
