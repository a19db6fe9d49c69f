"""A teacher for WebShop that does not know which product is wanted."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from mage_pl import (
    Adviser,
    ConfigError,
    Environment,
    Outcome,
    Play,
    Seen,
    Task,
    Teacher,
)
from mage_plugins.envs.webshop.environment import WebShop

_WANTED = re.compile(r"Instruction: (?:find me )?(.*?)(?:, and price lower than .*)?$", re.I | re.S)
_OPTION = re.compile(r"(?: with|, and) [^:,]+: (.+?)(?=, and [^:,]+: |$)")


@dataclass(kw_only=True)
class Shopper(Teacher):
    """Buys the first result with the options that are asked for, and after each loss the next.

    It reads only what the agent does: the instruction, the pages and the outcomes.
    """

    def check(self, env: Environment) -> None:
        if not (isinstance(env, WebShop) and env.page_style == "compact"):
            raise ConfigError("it needs the environment `webshop`, with `page_style: compact`")

    def adviser(self, task: Task, practise: Callable[[], Play]) -> Adviser:
        return _advise


def _advise(task: Task, seen: Seen) -> str | None:
    *earlier, pages = seen
    wanted = " ".join(_WANTED.findall(task.env.rules(task))[0].lower().split())
    losses = sum(isinstance(end, Outcome) and not end.success for *_, end in earlier)
    results, item = (getattr(pages[n], "actions", ()) if n < len(pages) else () for n in (1, 2))
    options = (f"click[{value}]" for value in dict.fromkeys(_OPTION.findall(wanted)))
    plan = [f"search[{wanted}]"]
    if (result := f"click[{losses + 1}]") in results:
        plan += [result, *(click for click in options if click in item), "click[buy now]"]
    return next(iter(plan[len(pages) - 1 :]), None)
