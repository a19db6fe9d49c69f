"""Draws tasks: for a training step, and for the fixed panels."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mage_pl.core.chance import Chance, derive
from mage_pl.core.environment import Environment, Opponent, Part, Split, Task
from mage_pl.core.errors import ConfigError
from mage_pl.core.settings import PanelSettings


@dataclass(frozen=True)
class Panel:
    """Tasks to evaluate on. An exact panel has one for each opponent and seat, with its weight.

    Attributes:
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


def parts(env: Environment, opponents: Sequence[Opponent]) -> list[Part]:
    """What tasks are drawn from: the parts of a mix that are not held out, or `env` alone."""
    mixed = [part for part in env.mixed() if not part.held_out]
    return mixed or [Part("", env, opponents=list(opponents))]


def prepare(env: Environment, opponents: Sequence[Opponent], split: Split) -> None:
    """Read what a split needs, so that missing data is found before the model loads."""
    for part in parts(env, opponents):
        part.env.prepare()
        if part.env.size(split) == 0:
            raise ConfigError(f"{type(part.env).__name__} has no tasks in its {split} split")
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
    return Panel(settings, env, opponents, drawn, [1.0] * len(drawn))


def _every_task(
    env: Environment, opponents: Sequence[Opponent], split: Split
) -> Iterator[tuple[Task, float]]:
    for part in parts(env, opponents):
        size, seats = part.env.size(split) or 1, part.env.seats
        total = sum(opponent.weight for opponent in part.opponents)
        drawn: list[Opponent | None] = [o for o in part.opponents if o.weight > 0]
        for opponent in drawn or [None]:
            share = opponent.weight / total if opponent else 1.0
            for seat in seats:
                for index in range(size):
                    task = Task(part.env, index, split, opponent, seat, index, part=part.name)
                    yield task, part.weight * share / (len(seats) * size)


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
    left = {name: shuffler.sample(range(n), min(n, wanted)) for name, n in listed.items()}
    tasks: list[Task] = []
    while len(tasks) < wanted:
        task = draw(env, opponents, split, chance)
        if task.part not in left:
            tasks.append(task)
        elif left[task.part]:
            tasks.append(replace(task, index=left[task.part].pop()))
    return tasks
