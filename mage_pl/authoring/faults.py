"""What a contract check raises, and the guards that checks of every kind share."""

import math
import random
import reprlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

Check = Callable[[], None]
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 160


class Fault(Exception):
    """A broken contract: what is wrong, and how to mend it."""

    def __init__(self, wrong: str, mend: str) -> None:
        super().__init__(wrong)
        self.wrong, self.mend = wrong, mend


class Skip(Exception):
    """A check that does not apply, and why."""


def require(holds: object, wrong: str, mend: str) -> None:
    if not holds:
        raise Fault(wrong, mend)


def require_finite(value: Any, what: str) -> None:
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise Fault(
            f"{what} is {brief(value)}",
            "Give a finite number. NaN and infinity often come from dividing by 0.",
        )


def require_numbers(values: Any, count: int, what: str, each: str) -> None:
    if not (hasattr(values, "__len__") and len(values) == count):
        raise Fault(f"{what} is {brief(values)}", f"Give one number for each {each}: {count} here.")
    for value in values:
        require_finite(value, f"a value of {what}")


def require_same(first: Any, second: Any, when: str, mend: str) -> None:
    """Compare two records of nested lists, and name the first place where they part."""
    if first == second:
        return
    while isinstance(first, list) and isinstance(second, list):
        unequal = [pair for pair in zip(first, second, strict=False) if pair[0] != pair[1]]
        if not unequal:
            break
        first, second = unequal[0]
    raise Fault(f"{when}, {brief(first)} became {brief(second)}", mend)


def skip_unless_repeatable(repeatable: bool) -> None:
    if not repeatable:
        raise Skip("it compares two runs, and they differ anyway")


def brief(value: Any) -> str:
    return _SHORT.repr(value)


@contextmanager
def no_global_draws() -> Iterator[None]:
    """Each generator first moves on, so that seeding it as before is noticed too."""
    random.random()
    if numpy := sys.modules.get("numpy"):
        numpy.random.random()
    if torch := sys.modules.get("torch"):
        torch.rand(1)
    before = _global_states()
    yield
    after = _global_states()
    for name, state in before.items():
        require(
            after[name] == state,
            f"it used or seeded the global generator of `{name}`",
            "Draw from the Chance that you are given, or from `random.Random(chance.seed())`. "
            "Global draws differ between ranks, and after a run resumes.",
        )


def _global_states() -> dict[str, Any]:
    states: dict[str, Any] = {"random": random.getstate()}
    if numpy := sys.modules.get("numpy"):
        _, keys, *rest = numpy.random.get_state()
        states["numpy"] = keys.tobytes(), rest
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state().tolist()
    return states
