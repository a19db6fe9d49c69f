"""The DataModule: groups of tasks to train on, and the fixed panels."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from mage_pl import tasks
from mage_pl.chance import Chance, derive
from mage_pl.errors import ConfigError, require_positive
from mage_pl.interfaces import Curriculum, Environment, Opponent, Population
from mage_pl.schema import resolve
from mage_pl.settings import PanelSettings
from mage_pl.types import Split, Task


@dataclass(frozen=True)
class Batch:
    """A step's tasks. Each is played by a group of `group_size`."""

    tasks: list[Task]
    group_size: int


class MageData(LightningDataModule):
    """What is played.

    Args:
        env: The environment.
        population: The opponents, for an environment that has any.
        curriculum: Chooses among the training tasks.
        groups: Tasks in a step.
        group_size: Meta-episodes that share a task, an opponent and a seat.
        validation: The panel that picks `best.ckpt`.
        test: The panel of `mage test`.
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
    ) -> None:
        super().__init__()
        self.env: Environment = resolve(Environment, env)
        self.population: Population | None = resolve(Population, population)
        self.curriculum: Curriculum = resolve(Curriculum, curriculum)
        self.groups, self.group_size = groups, group_size
        self.validation, self.test = validation, test
        require_positive(self, "groups")
        if group_size < 2:
            raise ConfigError(
                f"group_size must be at least 2, got {group_size}: "
                "advantages compare the members of a group"
            )
        self.env.check(self._opponents("train"))

    @property
    def _seed(self) -> int:
        """The seed that `lightning.seed_everything` was given."""
        return int(os.environ.get("PL_GLOBAL_SEED", 0))

    def _tasks(self, count: int, *stream: int | str) -> list[Task]:
        """Training tasks that depend on the seed and `stream` alone, with no curriculum."""
        chance = Chance(derive(self._seed, *stream))
        return [self._draw(chance) for _ in range(count)]

    def _batch(self, step: int) -> Batch:
        chances = (Chance(derive(self._seed, "step", step, group)) for group in range(self.groups))
        chosen = [self.curriculum.choose(partial(self._draw, chance), step) for chance in chances]
        return Batch(chosen, self.group_size)

    def train_dataloader(self) -> "_Steps":
        return _Steps(self)

    def val_dataloader(self) -> Iterable[tasks.Panel]:
        return self._panel("validation", self.validation)

    def test_dataloader(self) -> Iterable[tasks.Panel]:
        return self._panel("test", self.test)

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # it holds no tensors

    def _panel(self, split: Split, settings: PanelSettings) -> Iterable[tasks.Panel]:
        panel = tasks.panel(self.env, self._opponents(split), split, settings)
        one_batch: Any = [panel]
        return DataLoader(one_batch, batch_size=None)

    def _opponents(self, split: Split) -> list[Opponent]:
        return list(self.population.members(split)) if self.population else []

    def _draw(self, chance: Chance) -> Task:
        return tasks.draw(self.env, self._opponents("train"), "train", chance)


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
