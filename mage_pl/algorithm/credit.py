"""From rewards to advantages: the objective scores each meta-episode, the normalizer compares."""

import math
from collections.abc import Hashable, Sequence
from typing import Literal

from mage_pl.core.plugins import Normalizer, Objective
from mage_pl.core.trajectory import Group, Turn

Discount = Literal["turn", "episode"]


def regroup(groups: Sequence[Group], normalizer: Normalizer) -> list[Group]:
    """A step's meta-episodes, as the normalizer wants to compare them."""
    pools: dict[Hashable, Group] = {}
    for number, group in enumerate(groups):
        for meta in group.members:
            pools.setdefault(normalizer.key(meta, number), Group(meta.task)).members.append(meta)
    return list(pools.values())


def assign(group: Group, objective: Objective, normalizer: Normalizer) -> None:
    """Fill in every score, return and advantage of a group."""
    for meta in group.members:
        scores = objective.scores(meta.episodes)
        meta.score = math.fsum(scores) - math.fsum(turn.penalty for turn in meta.turns)
        for turn, value in zip(meta.turns, objective.returns(meta, scores), strict=True):
            turn.score = (scores[turn.episode] if turn.kind == "act" else 0.0) - turn.penalty
            turn.return_ = value - turn.penalty
    if group.members:
        for meta, advantages in zip(group.members, normalizer.advantages(group), strict=True):
            for turn, advantage in zip(meta.turns, advantages, strict=True):
                turn.advantage = float(advantage)


def paid_at_episode_ends(turns: Sequence[Turn], scores: Sequence[float]) -> list[float]:
    """What each turn is paid when an episode's score arrives with its last action."""
    last = {turn.episode: i for i, turn in enumerate(turns)}
    return [scores[t.episode] if last[t.episode] == i else 0.0 for i, t in enumerate(turns)]


def discounted_returns(
    turns: Sequence[Turn],
    payments: Sequence[float],
    gamma_step: float,
    gamma_episode: float,
    discount: Discount = "turn",
) -> list[float]:
    """The return of each turn. A reflection takes that of the action after it.

    With `discount="turn"`, the published code's rule, what later episodes carry back shrinks by
    `gamma_step` at each action too. With "episode", the paper's formula, it does not.
    """
    returns: list[float] = []
    within = carried = 0.0
    episode = None
    for turn, payment in zip(reversed(turns), reversed(payments), strict=True):
        if turn.kind == "act" and turn.episode != episode:
            episode, within, carried = turn.episode, payment, gamma_episode * (within + carried)
        elif turn.kind == "act":
            within = payment + gamma_step * within
            carried *= gamma_step if discount == "turn" else 1.0
        returns.append(within + carried)
    return returns[::-1]
