"""What living populations keep of the agent's results."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from mage_pl import Arena, Group, MetaEpisode, Opponent


def mean_reward(meta: MetaEpisode) -> float:
    """Over its episodes, in the environment's own units."""
    return fmean(episode.reward for episode in meta.episodes) / meta.task.env.reward_scale


def last_reward(meta: MetaEpisode) -> float:
    return meta.episodes[-1].reward / meta.task.env.reward_scale


def by_opponent(groups: Sequence[Group]) -> dict[str, list[MetaEpisode]]:
    metas = defaultdict(list)
    for group in groups:
        for meta in group.members:
            metas[meta.task.opponent_name].append(meta)
    return metas


def payoffs(arena: Arena, opponents: Sequence[Opponent], games: int) -> dict[str, float]:
    """The agent's mean reward against each, by name."""
    played = by_opponent(arena.play([t for o in opponents for t in arena.tasks(games, o)], 1))
    return {name: fmean(map(mean_reward, metas)) for name, metas in played.items()}


def blend(means: dict[str, float], name: str, value: float, rate: float) -> None:
    """Move a running mean toward `value`. The first value is taken whole."""
    means[name] = means.get(name, value) * (1 - rate) + value * rate


def track(
    means: dict[str, float],
    groups: Sequence[Group],
    measure: Callable[[MetaEpisode], float],
    rate: float,
) -> None:
    for name, metas in by_opponent(groups).items():
        blend(means, name, fmean(map(measure, metas)), rate)


def by_age(figures: dict[str, float], joined: Sequence[str]) -> dict[str, float]:
    """The figures, under tags that are used again: of the `joined`, the newest is KIND_age_1.

    `joined/KIND_age_1` gives its step.
    """
    steps = {name: int(name.rpartition("_")[2]) for name in joined}
    newest_first = enumerate(sorted(steps, key=steps.__getitem__, reverse=True), 1)
    aged = {name: f"{name.rpartition('_')[0]}_age_{age}" for age, name in newest_first}
    figures = figures | {f"joined/{name}": step for name, step in steps.items()}
    return {"/".join(aged.get(p, p) for p in tag.split("/")): v for tag, v in figures.items()}
