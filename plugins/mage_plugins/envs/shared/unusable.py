"""A few unusable rows are left out with a count and their places. Too many are refused."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from mage_pl import ConfigError, Split

log = logging.getLogger(__name__)
_SHOWN = 5
Fits = Callable[[str], bool]


@dataclass
class Unusable:
    """Counts the faults of one source. `what` names its parts, such as rows."""

    what: str
    count: int = 0
    first: list[str] = field(default_factory=list)

    def add(self, fault: str) -> None:
        """`fault` starts with its place."""
        self.count += 1
        if len(self.first) < _SHOWN:
            self.first.append(fault)

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            self.add(str(error))

    def settle(self, usable: int) -> None:
        """Warn, or refuse unless most are usable."""
        share = f"{self.count} of {self.count + usable} {self.what}"
        faults = "\n  ".join([*self.first, *["and so on"] * (self.count > _SHOWN)])
        if self.count and self.count >= usable:
            raise ConfigError(f"{share} cannot be used:\n  {faults}")
        if self.count:
            log.warning("Left out %s:\n  %s", share, faults)


class Posed(Protocol):
    @property
    def text(self) -> str: ...

    @property
    def place(self) -> str: ...


P = TypeVar("P", bound=Posed)


def fitting(splits: Mapping[Split, Sequence[P]], fits: Fits) -> dict[Split, list[P]]:
    """Each split without the problems that are too long. No other problem changes its split."""
    unusable = Unusable("problems")
    kept: dict[Split, list[P]] = {split: [] for split in splits}
    for split, problems in splits.items():
        for problem in problems:
            if fits(problem.text):
                kept[split].append(problem)
            else:
                unusable.add(
                    f"{problem.place}: too long for the model's context, "
                    "with room for model.rollout.action.max_tokens"
                )
    unusable.settle(sum(map(len, kept.values())))
    return kept
