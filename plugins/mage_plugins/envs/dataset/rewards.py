"""Calls reward functions as TRL does, and checks what they ask for and what they give."""

import inspect
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from mage_pl import ConfigError
from mage_pl.support import awaited, plugin_function, unknown

GIVEN = (
    "prompts",
    "completions",
    "completion_ids",
    "trainer_state",
    "log_metric",
    "log_extra",
)
Function = Callable[..., Any]


def exact_match(completions: Sequence[Any], answer: Sequence[Any]) -> list[float]:
    """1 for a reply that is the row's `answer`, apart from the spaces around it."""
    texts = (one if isinstance(one, str) else one[-1]["content"] for one in completions)
    return [float(text.strip() == str(a).strip()) for text, a in zip(texts, answer, strict=True)]


class Reward:
    """One function. It is given the keywords that it takes."""

    def __init__(self, given: str | Function, name: str = "") -> None:
        self._function = _found(given) if isinstance(given, str) else given
        self.name, self.is_async = name or name_of(given), is_async(self._function)
        self._parameters = inspect.signature(self._function).parameters.values()
        self._rest = next((p.name for p in self._parameters if p.kind is p.VAR_KEYWORD), None)

    def check(self, columns: Collection[str]) -> None:
        """Refuse a function that these columns cannot call."""
        known, own = {*GIVEN, *columns}, [p for p in self._parameters if p.name != self._rest]
        needed = [p for p in own if p.default is p.empty and p.kind is not p.VAR_POSITIONAL]
        takes_replies = self._rest or any(p.name.startswith("completion") for p in own)
        if not takes_replies or any(p.kind is p.POSITIONAL_ONLY for p in needed):
            raise ConfigError(
                f"the reward function `{self.name}` must take keywords, "
                f"as in `def {self.name}(completions, **kwargs)`"
            )
        for name in [*(p.name for p in needed), *self._looked_up()]:
            if name not in known:
                raise ConfigError(
                    f"the reward function `{self.name}` needs `{name}`, which the data lacks: "
                    f"{unknown('column or argument', name, known)}"
                )

    def __call__(self, place: str, keywords: Mapping[str, Any]) -> tuple[float | None, str]:
        """One completion's reward, which is `None` if the function passes, and any feedback."""
        names = {parameter.name for parameter in self._parameters}
        taken = {key: value for key, value in keywords.items() if self._rest or key in names}
        where = f"{place}: the reward function `{self.name}`"
        try:
            result = awaited(self._function(**taken))
        except Exception as error:
            raise RuntimeError(f"{where} raised {type(error).__name__}: {error}") from error
        try:
            reward, feedback = _read(result)
        except (TypeError, ValueError, KeyError):
            raise ConfigError(
                f"{where} must give a list with a number or None for each completion, "
                f"and gave {result!r:.100} for one"
            ) from None
        if reward is not None and not math.isfinite(reward):
            raise RuntimeError(f"{where} gave {reward}")
        return reward, str(feedback or "")

    def _looked_up(self) -> list[str]:
        """The names that its source takes from `**kwargs`, with no sign that they are optional."""
        source = ""
        with suppress(OSError, TypeError):
            source = inspect.getsource(self._function) if self._rest else ""
        names = re.findall(rf"""\b{self._rest}\[["'](\w+)["']\](?!\s*=[^=])""", source)
        mentions = re.findall(r"""(?=["'](\w+)["'])""", source)
        return [
            n for n in names if names.count(n) == mentions.count(n) and "KeyError" not in source
        ]


def name_of(given: str | Function) -> str:
    inner = getattr(given, "func", given)  # within a partial
    named = given if isinstance(given, str) else getattr(inner, "__name__", None)
    return (named or type(inner).__name__).strip("<>")


def is_async(function: Function) -> bool:
    inner = getattr(function, "func", function)
    return any(map(inspect.iscoroutinefunction, (inner, type(inner).__call__)))


def _found(name: str) -> Function:
    try:
        return plugin_function(name)
    except ConfigError:
        if name == exact_match.__name__:
            return exact_match
        raise


def _read(result: Any) -> tuple[float | None, Any]:
    """The reward and the feedback in a list of one value."""
    (value,) = result
    if isinstance(value, Mapping):
        value = value["reward"], value.get("feedback")
    reward, feedback = value if isinstance(value, tuple) else (value, None)
    if isinstance(reward, str):
        raise TypeError(reward)
    return None if reward is None else float(reward), feedback
