"""The DataModule: groups of tasks to train on, and the fixed panels."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from mage_pl import tasks
from mage_pl.chance import Chance, derive
from mage_pl.errors import ConfigError, require_positive
from mage_pl.interfaces import Curriculum, Environment, Opponent, Population
from mage_pl.panels import NamedPanel, plans
from mage_pl.schema import resolve
from mage_pl.settings import PanelSettings
from mage_pl.types import Split, Task

_SPLITS: dict[str, tuple[Split, ...]] = {
    "fit": ("train", "validation"),
    "validate": ("validation",),
    "test": ("test",),
    "play": ("train",),
}


@dataclass(frozen=True)
class Batch:
    """A step's tasks. Each is played by `group_size`, who each draw from `mixed` if it has any."""

    tasks: list[Task]
    group_size: int
    mixed: Sequence[Opponent] = ()

    def vary(self, task: Task, member: int) -> Task:
        if not self.mixed:
            return task
        chance = Chance(derive(task.seed, "opponent", member))
        return replace(task, opponent=chance.choice(self.mixed, [o.weight for o in self.mixed]))


class MageData(LightningDataModule):
    """What is played.

    Args:
        env: The environment.
        population: The opponents, for an environment that has any.
        curriculum: Chooses among the training tasks.
        groups: Tasks in a step.
        group_size: Meta-episodes that share a task, an opponent and a seat.
        validation: The panel that picks `best.ckpt`.
        test: The panel of `mage test` that is called `in_domain`.
        panels: Further panels of `mage test`, by name.
        mix_opponents: Each member of a group draws its own opponent, as in the paper's ablation.
    """

    def __init__(
        self,
        env: Environment | str,
        population: Population | str | None = None,
        curriculum: Curriculum | str = "uniform",
        groups: int = 16,
        group_size: int = 8,
        validation: PanelSettings = PanelSettings(),
        test: PanelSettings = PanelSettings(),
        panels: dict[str, NamedPanel] | None = None,
        mix_opponents: bool = False,
    ) -> None:
        super().__init__()
        self.env: Environment = resolve(Environment, env)
        self.population: Population | None = resolve(Population, population)
        self.curriculum: Curriculum = resolve(Curriculum, curriculum)
        self.groups, self.group_size = groups, group_size
        self.validation, self.test, self.mix_opponents = validation, test, mix_opponents
        require_positive(self, "groups")
        if group_size < 2:
            raise ConfigError(
                f"group_size must be at least 2, got {group_size}: "
                "advantages compare the members of a group"
            )
        self.env.check(self._opponents("train"))
        if self.population:
            self.population.check(self.env)
        elif mix_opponents:
            raise ConfigError("mix_opponents needs a population")
        self.curriculum.check(self.env, self.population)
        self._plans = plans(self.env, self._opponents("test"), test, panels or {})
        self._used: dict[int, Environment] = {}

    @property
    def _seed(self) -> int:
        """The seed that `lightning.seed_everything` was given."""
        return int(os.environ.get("PL_GLOBAL_SEED", 0))

    def _tasks(self, count: int, *stream: int | str) -> list[Task]:
        """Training tasks that depend on the seed and `stream` alone, with no curriculum."""
        chance = Chance(derive(self._seed, *stream))
        return [self._draw(chance) for _ in range(count)]

    def _batch(self, step: int, redraw: int = 0, count: int | None = None) -> Batch:
        first = redraw * self.groups
        numbers = range(first, first + (count or self.groups))
        chances = (Chance(derive(self._seed, "step", step, number)) for number in numbers)
        pool: list[Opponent] = []  # a curriculum may draw from opponents of its own

        def draw(
            chance: Chance,
            env: Environment | None = None,
            opponents: Sequence[Opponent] | None = None,
        ) -> Task:
            pool[:] = usual if opponents is None else opponents
            return self._draw(chance, env, pool)

        usual = self._opponents("train")
        chosen = [self.curriculum.choose(partial(draw, chance), step) for chance in chances]
        self._used |= {id(task.env): task.env for task in chosen}
        return Batch(chosen, self.group_size, pool if self.mix_opponents else ())

    def _prepare(self, stage: str) -> list[Environment]:
        """Read the data that a command needs, and give the environments that it will play."""
        sources: list[tuple[Environment, Sequence[Opponent]]]
        sources = [(self.env, self._opponents("train" if stage == "fit" else "test"))]
        if stage == "test":
            sources = [(plan.env, plan.opponents) for plan in self._plans]
        envs = [part.env for source in sources for part in tasks.parts(*source)]
        self._used |= {id(env): env for env in envs}
        for split in _SPLITS[stage]:
            for env, opponents in sources:
                tasks.prepare(env, opponents, split)
        if stage != "play":
            self._panels(stage == "test")
        return envs

    def teardown(self, stage: str) -> None:
        for env in self._used.values():
            env.close()

    def on_exception(self, exception: BaseException) -> None:
        self.teardown("")

    def train_dataloader(self) -> "_Steps":
        return _Steps(self)

    def val_dataloader(self) -> Iterable[tasks.Panel]:
        return DataLoader(self._panels(test=False), batch_size=None)

    def test_dataloader(self) -> Iterable[tasks.Panel]:
        return DataLoader(self._panels(test=True), batch_size=None)

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # it holds no tensors

    def _panels(self, test: bool) -> Any:
        if test:
            return [plan.panel() for plan in self._plans]
        return [tasks.panel(self.env, self._opponents("validation"), "validation", self.validation)]

    def _opponents(self, split: Split) -> list[Opponent]:
        return list(self.population.members(split)) if self.population else []

    def _draw(
        self,
        chance: Chance,
        env: Environment | None = None,
        opponents: Sequence[Opponent] | None = None,
    ) -> Task:
        opponents = self._opponents("train") if opponents is None else opponents
        return tasks.draw(env or self.env, opponents, "train", chance)


class _Steps:
    """Endless batches. Each follows from the trainer's step, so there is no state to save."""

    def __init__(self, data: MageData) -> None:
        self._data = data

    def __len__(self) -> int:
        # Without a length Lightning fetches ahead, before the plugins have seen the last step.
        return 2**31 - 1

    def __iter__(self) -> Iterator[Batch]:
        assert self._data.trainer is not None
        while True:
            yield self._data._batch(self._data.trainer.global_step)

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass
