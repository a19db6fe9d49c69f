"""What a population or a curriculum may do with the agent between steps."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from mage_pl.algorithm.task_source import TaskSource
from mage_pl.core.chance import Chance, derive
from mage_pl.core.environment import Opponent, Task
from mage_pl.core.errors import RunError
from mage_pl.core.trajectory import Group
from mage_pl.evaluation import evaluate
from mage_pl.files import atomic
from mage_pl.rollout import scheduler
from mage_pl.rollout.runner import EXACT, Runner

log = logging.getLogger(__name__)
_CACHE_VERSION = 2


class StepArena:
    """The `Arena` of one step. Every rank makes the same calls, and gets the same answers."""

    def __init__(self, runner: Runner, source: TaskSource, step: int) -> None:
        self._runner, self._source = runner, source
        self.env, self.settings, self.step = source.data.env, runner.settings, step

    def chance(self, *names: int | str) -> Chance:
        return Chance(derive(self._source.seed, "arena", self.step, *names))

    def tasks(self, count: int, opponent: Opponent | None = None) -> list[Task]:
        opponents = [replace(opponent, weight=1)] if opponent else []  # its own may be 0
        return self._source.sample(count, "arena", self.step, "tasks", against=opponents)

    def play(self, tasks: Sequence[Task], size: int, episodes: int | None = None) -> list[Group]:
        settings = evaluate.whole(self.settings, episodes)
        memory = self._runner.memory
        return self._runner.trying(partial(scheduler.play_groups, tasks, size, settings, memory))

    def exact_rewards(self, tasks: Sequence[Task]) -> list[list[float]]:
        settings, memory = evaluate.whole(self.settings), self._runner.memory
        return self._runner.trying(partial(evaluate.exact_rewards, tasks, settings, memory), EXACT)

    def snapshot(self) -> dict[str, Any]:
        return self._runner.policy.snapshot() if self._runner.policy else {}

    def cached(self, key: str, measure: Callable[[], Any]) -> Any:
        runner = self._runner
        if runner.policy is None:  # nothing tells who played
            return json.loads(json.dumps(measure()))
        identity = key, runner.policy.identity(), runner.memory, self.settings
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        path = atomic.cache_folder() / f"measured-v{_CACHE_VERSION}" / f"{digest}.json"
        found = []
        with suppress(OSError, ValueError):
            found = [json.loads(path.read_text())]
        if found := runner.ranks.gather(found)[0]:  # the ranks may not share a disk
            return found[0]
        text = json.dumps(measure())
        if runner.ranks.rank == 0:
            try:
                atomic.write_text(path, text)
            except RunError as error:
                log.warning("A measurement was not cached: %s", error)
        return json.loads(text)
