"""Draws tasks: for a training step, and for the fixed panels."""

import random
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from mage_pl.core.chance import Chance, derive
from mage_pl.core.contracts import require_prepared
from mage_pl.core.environment import Environment, Opponent, Part, Split, Task
from mage_pl.core.errors import ConfigError
from mage_pl.core.settings import PanelSettings
from mage_pl.rollout.units import HasUnits, unit


@dataclass(frozen=True)
class Panel:
    """Tasks to evaluate on. An exact panel has one for each opponent and seat, with its weight.

    Attributes:
        weights: The tasks of an independent unit share one.
        episodes: In place of training's number.
        others: Opponents for the swapped control, if the panel has only one.
    """

    settings: PanelSettings
    env: Environment
    opponents: Sequence[Opponent]
    tasks: list[Task]
    weights: list[float]
    name: str = "in_domain"
    episodes: int | None = None
    others: Sequence[Opponent] = ()

    def units(self) -> list[Hashable]:
        return [unit(task, number) for number, task in enumerate(self.tasks)]


def parts(env: Environment, opponents: Sequence[Opponent]) -> list[Part]:
    """What tasks are drawn from: the parts of a mix that are not held out, or `env` alone."""
    mixed = [part for part in env.mixed() if not part.held_out]
    return mixed or [Part("", env, opponents=list(opponents))]


def prepare(env: Environment, opponents: Sequence[Opponent], split: Split) -> None:
    """Read what a split needs, so that missing data is found before the model loads."""
    for part in parts(env, opponents):
        part.env.prepare()
        require_prepared(part.env, split)
        if part.env.size(split) == 0:
            cause = "; a file that is named for tests is never trained on, so add a training file"
            message = f"{type(part.env).__name__} has no tasks in its {split} split"
            raise ConfigError(message + cause * (split == "train"))
        for opponent in part.opponents:
            opponent.player.prepare()


def draw(env: Environment, opponents: Sequence[Opponent], split: Split, chance: Chance) -> Task:
    name = ""
    if env.mixed():
        mixed = parts(env, opponents)
        part = chance.choice(mixed, [part.weight for part in mixed])
        name, env, opponents = part.name, part.env, part.opponents
    opponent = chance.choice(opponents, [o.weight for o in opponents]) if opponents else None
    seed, seat, size = chance.seed(), chance.choice(env.seats), env.size(split)
    return Task(env, seed, split, opponent, seat, seed % size if size else 0, part=name)


def panel(
    env: Environment, opponents: Sequence[Opponent], split: Split, settings: PanelSettings
) -> Panel:
    if settings.exact:
        tasks, weights = zip(*_every_task(env, opponents, split), strict=True)
        return Panel(settings, env, opponents, list(tasks), list(weights))
    drawn = _drawn_once(env, opponents, split, settings)
    return Panel(settings, env, opponents, drawn, _shares(drawn))


def _shares(tasks: Sequence[Task]) -> list[float]:
    """Each task's share of its unit."""
    units = [unit(task, number) for number, task in enumerate(tasks)]
    counts = Counter(units)
    return [1 / counts[each] for each in units]


def _listed(part: Part, split: Split, index: int) -> Task:
    return Task(part.env, index, split, index=index, part=part.name)


def _every_task(
    env: Environment, opponents: Sequence[Opponent], split: Split
) -> Iterator[tuple[Task, float]]:
    for part in parts(env, opponents):
        listed = [_listed(part, split, index) for index in range(part.env.size(split) or 1)]
        shares, seats = _shares(listed), part.env.seats
        units = round(sum(shares))
        total = sum(opponent.weight for opponent in part.opponents)
        drawn: list[Opponent | None] = [o for o in part.opponents if o.weight > 0]
        for opponent in drawn or [None]:
            share = opponent.weight / total if opponent else 1.0
            for seat in seats:
                for task, own in zip(listed, shares, strict=True):
                    weight = part.weight * share * own / (len(seats) * units)
                    yield replace(task, opponent=opponent, seat=seat), weight


def _drawn_once(
    env: Environment, opponents: Sequence[Opponent], split: Split, settings: PanelSettings
) -> list[Task]:
    """A task from a fixed list is not taken twice: repeats would narrow the intervals."""
    sizes = {part.name: part.env.size(split) for part in parts(env, opponents)}
    listed = {name: size for name, size in sizes.items() if size is not None}
    most = sum(listed.values()) if listed == sizes else None
    wanted = min(filter(None, (settings.tasks, most)), default=None)
    if wanted is None:
        raise ConfigError("a panel's `tasks` can be null only where tasks are a fixed list")
    chance, shuffler = Chance(derive(settings.seed, split)), random.Random(settings.seed)
    left = {
        part.name: _indices(part, split, size, wanted, shuffler)
        for part in parts(env, opponents)
        if (size := sizes[part.name]) is not None
    }
    tasks: list[Task] = []
    while len(tasks) < wanted:
        task = draw(env, opponents, split, chance)
        if task.part not in left:
            tasks.append(task)
        elif left[task.part]:
            tasks.append(replace(task, index=left[task.part].pop()))
    return tasks


def _indices(
    part: Part, split: Split, size: int, wanted: int, shuffler: random.Random
) -> list[int]:
    """Units take turns, so that one with many tasks is no likelier to be met than one with few."""
    if not isinstance(part.env, HasUnits):
        return shuffler.sample(range(size), min(size, wanted))
    turns: dict[int, tuple[int, float]] = {}
    taken: Counter[Hashable] = Counter()
    for index in shuffler.sample(range(size), size):
        taken[own := unit(_listed(part, split, index), index)] += 1
        turns[index] = taken[own], shuffler.random()
    return sorted(turns, key=turns.__getitem__)[:wanted][::-1]
