"""What a meta-episode that crashed or hung counts as. Left out, it could raise a mean."""

from collections import defaultdict
from collections.abc import Iterable

from mage_pl.core.environment import Task
from mage_pl.core.trajectory import Episode, MetaEpisode


class Stakes:
    """The worst and the best reward in each environment, as far as these meta-episodes show."""

    def __init__(self, metas: Iterable[MetaEpisode]) -> None:
        self._seen: dict[str | None, set[tuple[float, bool]]] = defaultdict(set)
        for meta in metas:
            ends = {(e.reward / meta.task.env.reward_scale, e.success) for e in meta.episodes}
            self._seen[meta.task.part] |= ends
            self._seen[None] |= ends
        self._bounds = {part: _bounds(ends) for part, ends in self._seen.items()}

    def bounds(self, task: Task) -> tuple[float, float]:
        """In the environment's own units."""
        return self._bounds.get(task.part) or self._bounds[None]

    def span(self) -> float:
        """From the lowest reward that was seen to the highest."""
        return max(self._seen[None])[0] - min(self._seen[None])[0]

    def stand_in(self, task: Task, episodes: int, *, won: bool = False) -> MetaEpisode:
        """It has no turns, and loses every episode at the worst reward, or wins at the best."""
        episode = Episode("", self.bounds(task)[won] * task.env.reward_scale, won)
        return MetaEpisode(task, [episode] * episodes)


def _bounds(ends: set[tuple[float, bool]]) -> tuple[float, float]:
    """Where no loss was seen it is taken to cost what a win pays, and the other way round."""
    rewards, outcomes = [0.0, *(reward for reward, _ in ends)], {won for _, won in ends}
    size = max(map(abs, rewards))
    return min(rewards) if False in outcomes else -size, max(rewards) if True in outcomes else size
