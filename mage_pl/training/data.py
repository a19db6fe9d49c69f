"""The DataModule: the step numbers to train on, and the fixed panels."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Protocol, runtime_checkable

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from mage_pl.algorithm.task_source import TaskSource
from mage_pl.config.sections import DataConfig, NamedPanel
from mage_pl.core.environment import Environment, Opponent, Split
from mage_pl.core.errors import ConfigError, answering_for
from mage_pl.core.plugins import Curriculum, Population
from mage_pl.core.settings import PanelSettings
from mage_pl.evaluation.panels import plans
from mage_pl.rollout import tasks

_SPLITS: dict[str, tuple[Split, ...]] = {
    "fit": ("train", "validation"),
    "validate": ("validation",),
    "test": ("test",),
    "play": ("train",),
}


@runtime_checkable
class FollowsTraining(Protocol):
    """An environment that is told how far the run has come."""

    def at_step(self, step: int, max_steps: int) -> None: ...


def global_seed() -> int:
    """The seed that `lightning.seed_everything` was given."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


class MageData(DataConfig, LightningDataModule):
    """What is played. The arguments are the config's `data` section.

    Attributes:
        held: Closed when a stage ends. Lightning tells this module of a failure, and not the other.
    """

    def __init__(
        self,
        env: Environment | str,
        population: Population | str | None = DataConfig.population,
        curriculum: Curriculum | str = DataConfig.curriculum,
        groups: int = DataConfig.groups,
        group_size: int = DataConfig.group_size,
        validation: PanelSettings = DataConfig.validation,
        test: PanelSettings = DataConfig.test,
        panels: dict[str, NamedPanel] | None = DataConfig.panels,
        mix_opponents: bool = DataConfig.mix_opponents,
    ) -> None:
        plugins = env, population, curriculum  # names become instances
        given: Any = *plugins, groups, group_size, validation, test, panels, mix_opponents
        LightningDataModule.__init__(self)
        DataConfig.__init__(self, *given)
        if mix_opponents and not self.population:
            raise ConfigError("mix_opponents needs a population")
        with answering_for("the environment, population or curriculum"):
            self.env.check(self.opponents("train"))
            if self.population:
                self.population.check(self.env)
            self.curriculum.check(self.env, self.population)
            self._plans = plans(self.env, self.opponents("test"), test, panels or {})
        self._used: dict[int, Environment] = {}
        self.held = ExitStack()

    def task_source(self, seed: int) -> TaskSource:
        return TaskSource(self, seed, self._used)

    @answering_for("the environment")
    def prepare_for(self, stage: str) -> list[Environment]:
        """Read the data that a command needs, and give the environments that it will play."""
        sources: list[tuple[Environment, Sequence[Opponent]]]
        sources = [(self.env, self.opponents("train" if stage == "fit" else "test"))]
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

    def note_step(self, step: int) -> None:
        for env in self._used.values():
            if isinstance(env, FollowsTraining) and self.trainer:
                env.at_step(step, self.trainer.max_steps)

    def teardown(self, *_: Any, **__: Any) -> None:
        self.held.close()
        for env in self._used.values():
            env.close()

    on_exception = teardown

    def train_dataloader(self) -> Iterable[int]:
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
        return [tasks.panel(self.env, self.opponents("validation"), "validation", self.validation)]


class _Steps:
    """The trainer's step, endlessly. Tasks follow from it, so there is no state to save."""

    def __init__(self, data: MageData) -> None:
        self._data = data

    def __len__(self) -> int:
        return 2**31 - 1  # without a length Lightning fetches ahead, and would get an old step

    def __iter__(self) -> Iterator[int]:
        while self._data.trainer:
            self._data.note_step(step := self._data.trainer.global_step)
            yield step

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass
