"""What a population or a curriculum may do with the agent between steps."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mage_pl import evaluate, files, rollout
from mage_pl.chance import Chance, derive
from mage_pl.errors import RunError
from mage_pl.interfaces import Opponent
from mage_pl.schema import to_plain
from mage_pl.settings import PolicySettings
from mage_pl.training.data import MageData
from mage_pl.training.host import Host
from mage_pl.training.parallel import whole
from mage_pl.types import Group, Task

log = logging.getLogger(__name__)
_CACHE_VERSION = 1


class TrainingArena:
    """The `Arena` of one step. Every rank makes the same calls, and gets the same answers."""

    def __init__(self, host: Host, data: MageData, step: int, policy: PolicySettings) -> None:
        assert host.policy and host.ranks
        self._host, self._data, self._policy_settings = host, data, policy
        self._policy, self._ranks = host.policy, host.ranks
        self.env, self.settings, self.step = data.env, host.settings, step

    def chance(self, *names: int | str) -> Chance:
        return Chance(derive(self._data._seed, "arena", self.step, *names))

    def tasks(self, count: int, opponent: Opponent | None = None) -> list[Task]:
        chance = self.chance("tasks")
        opponents = [replace(opponent, weight=1)] if opponent else None  # its own may be 0
        return [self._data._draw(chance, opponents=opponents) for _ in range(count)]

    def play(self, tasks: Sequence[Task], size: int, episodes: int | None = None) -> list[Group]:
        settings = evaluate.whole(self.settings, episodes)
        with self._host.playing(settings.temperature) as play:
            return rollout.play_groups(tasks, size, settings, self._host.memory, play)

    def exact_rewards(self, tasks: Sequence[Task]) -> list[list[float]]:
        settings = evaluate.whole(self.settings)
        with self._host.evaluating() as play:
            return evaluate.exact_rewards(tasks, settings, self._host.memory, play)

    def snapshot(self) -> dict[str, Any]:
        return self._policy.snapshot()

    def cached(self, key: str, measure: Callable[[], Any]) -> Any:
        digest = hashlib.sha256(json.dumps([key, self._identity()]).encode()).hexdigest()[:32]
        path = files.cache_folder() / f"measured-v{_CACHE_VERSION}" / f"{digest}.json"
        found = []
        with suppress(OSError, ValueError):
            found = [json.loads(path.read_text())]
        if found := self._ranks.gather(found)[0]:  # the ranks may not share a disk
            return found[0]
        text = json.dumps(measure())
        if self._ranks.rank == 0:
            try:
                files.write_text(path, text)
            except RunError as error:
                log.warning("A measurement was not cached: %s", error)
        return json.loads(text)

    def _identity(self) -> Any:
        """What decides how the agent plays. Before the first step, adapters change nothing."""
        sums = [
            f"{whole(weight.detach()).double().sum().item():.6g}"
            for name, weight in self._policy.model.named_parameters()
            if self.step or "lora_" not in name
        ]
        settings, memory = self._policy_settings, repr(self._host.memory)
        return [sums, memory, to_plain([settings.chat_options, settings.scratch, self.settings])]
