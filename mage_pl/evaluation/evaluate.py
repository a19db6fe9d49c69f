"""Plays a fixed panel of tasks, as it is or under a control."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from statistics import fmean
from typing import Literal

from mage_pl.core.chance import Branch, derive
from mage_pl.core.environment import Opponent, Task
from mage_pl.core.errors import ConfigError, RunError
from mage_pl.core.plugins import Memory
from mage_pl.core.settings import RolloutSettings
from mage_pl.core.trajectory import MetaEpisode
from mage_pl.evaluation.failures import Stakes
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.model_opponents import ModelOpponent
from mage_pl.rollout.scheduler import PlayAll, report_failures
from mage_pl.rollout.tasks import Panel, parts
from mage_pl.rollout.units import unit

MAX_EXACT_BRANCHES = 100_000
Control = Literal["no_memory", "swapped", "true_notes"]


@dataclass(frozen=True)
class Played:
    """Meta-episodes, each with its weight and its task's number; and those that failed."""

    metas: list[MetaEpisode] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    failed: list[tuple[Task, float, int]] = field(default_factory=list)

    def add(self, meta: MetaEpisode, weight: float, number: int) -> None:
        self.metas.append(meta)
        self.weights.append(weight)
        self.numbers.append(number)

    def with_failures(self, stakes: Stakes | None = None, *, won: bool = False) -> "Played":
        """With a stand-in for each that failed."""
        stakes = stakes or Stakes(self.metas)
        whole = Played(list(self.metas), list(self.weights), list(self.numbers))
        for task, weight, number in self.failed:
            whole.add(stakes.stand_in(task, len(self.metas[0].episodes), won=won), weight, number)
        return whole

    def by_task(self) -> dict[int, "Played"]:
        tasks: dict[int, Played] = {}
        for row in zip(self.metas, self.weights, self.numbers, strict=True):
            tasks.setdefault(row[2], Played()).add(*row)
        return tasks


def whole(settings: RolloutSettings, episodes: int | None = None) -> RolloutSettings:
    """Evaluation plays every episode to its end, won or not."""
    episodes = episodes or settings.episodes
    return replace(settings, episodes=episodes, stop_on_success=False, total_turns=None)


def play_panel(
    panel: Panel,
    settings: RolloutSettings,
    memory: Memory,
    play: PlayAll,
    control: Control | None = None,
) -> Played:
    settings, forgets = whole(settings, panel.episodes), control == "no_memory"
    samples = 1 if panel.settings.exact else panel.settings.samples
    matches = [
        Match(
            *(task, n, settings, memory, forgets),
            donors=donors(panel, task) if control == "swapped" else (),
            dictated=control == "true_notes",
        )
        for task in panel.tasks
        for n in range(samples)
    ]
    if panel.settings.exact:
        return play_every_branch(matches, panel.weights, play)
    results = play(matches)
    report_failures(results)
    played = Played()
    for index, result in enumerate(results):
        number = index // samples
        if isinstance(result, MetaEpisode):
            played.add(result, panel.weights[number], number)
        else:
            played.failed.append((panel.tasks[number], panel.weights[number], number))
    return played


def donors(panel: Panel, task: Task) -> list[Task]:
    """The same task against each other opponent; where there is none, one of another unit."""
    own = next(p.opponents for p in parts(panel.env, panel.opponents) if p.name == task.part)
    for pool in (own, panel.others):
        if others := [o for o in pool if o.name != task.opponent_name and o.weight > 0]:
            return [replace(task, opponent=other) for other in others]
    size = task.env.size(task.split) or 1
    seed, same = derive(task.seed, "another"), unit(task, task.index)
    later = (replace(task, seed=seed, index=(task.index + n) % size) for n in range(1, size + 1))
    return [next((t for t in later if unit(t, t.index) != same), replace(task, seed=seed))]


def exact_rewards(
    tasks: Sequence[Task], settings: RolloutSettings, memory: Memory, play: PlayAll
) -> list[list[float]]:
    """For each task, the mean reward of each episode, in the environment's own units."""
    matches = [Match(task, 0, settings, memory) for task in tasks]
    played = play_every_branch(matches, [1.0] * len(tasks), play).by_task()
    return [
        [
            fmean([m.episodes[n].reward for m in played[i].metas], played[i].weights)
            / task.env.reward_scale
            for n in range(settings.episodes)
        ]
        for i, task in enumerate(tasks)
    ]


def exploitability(
    panel: Panel, settings: RolloutSettings, memory: Memory, play: PlayAll
) -> float | None:
    """How far a best response holds the first episode under the game's value, over the seats."""
    env, losses = panel.env, []
    for seat in env.seats:
        value, players = env.value(seat), env.pure_opponents(seat)
        if value is None or not players:
            return None
        tasks = [Task(env, 0, "test", Opponent("pure", player), seat) for player in players]
        losses.append(value - min(exact_rewards(tasks, whole(settings, 1), memory, play))[0])
    return fmean(losses)


def play_every_branch(matches: Sequence[Match], weights: Sequence[float], play: PlayAll) -> Played:
    for match in matches:
        _require_listable(match)
    played, todo = Played(), [(number, Branch()) for number in range(len(matches))]
    while todo:
        if len(played.metas) + len(todo) > MAX_EXACT_BRANCHES:
            raise ConfigError(
                f"there are over {MAX_EXACT_BRANCHES:,} possible meta-episodes to list; "
                "set `exact` to false"
            )
        results = play([replace(matches[number], chance=branch.chance) for number, branch in todo])
        for (number, branch), result in zip(todo, results, strict=True):
            if isinstance(result, str):
                raise RunError(f"an exact panel can leave nothing out, and one failed: {result}")
            played.add(result, weights[number] * branch.probability, number)
        todo = [(number, fork) for number, branch in todo for fork in branch.forks]
    return played


def _require_listable(match: Match) -> None:
    """A model's samples come from no `Chance`: one of them would pass for the exact value."""
    for opponent in filter(None, (task.opponent for task in (match.task, *match.donors))):
        for player in islice(opponent.player.lineup(), match.settings.episodes):
            if isinstance(player, ModelOpponent) and not player.greedy:
                raise ConfigError(
                    f"an exact panel cannot list what the opponent '{opponent.name}' samples; "
                    "set its `temperature` to 0, or the panel's `exact` to false"
                )
