"""Makes the work of a step fixed: replies run to their limit, and rewards vary in every group."""

from dataclasses import dataclass, replace

from mage_pl import Chance, Play, Request, Task
from mage_plugins.envs.kuhn.environment import Kuhn
from mage_plugins.envs.maths.environment import Math
from mage_plugins.envs.sokoban.environment import Sokoban
from mage_plugins.samplers.local import Local
from mage_plugins.samplers.vllm.sampler import VLLM


@dataclass(kw_only=True)
class Unstopped(Local):
    """The built-in sampler, with no token that ends a free reply."""

    def submit(self, request: Request) -> None:
        super().submit(replace(request, stop=frozenset()))


@dataclass(kw_only=True)
class UnstoppedServer(VLLM):
    """vLLM, in the same way."""

    def submit(self, request: Request) -> None:
        super().submit(replace(request, stop=frozenset()))


def _noisy(game: Play, luck: Chance) -> Play:
    outcome = yield from game
    return replace(outcome, reward=outcome.reward + luck.seed() / 2**53)


@dataclass(kw_only=True)
class NoisyMath(Math):
    """Math, with noise on the reward."""

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        return _noisy(super().play(task, start, luck), luck)


@dataclass(kw_only=True)
class NoisyKuhn(Kuhn):
    """Kuhn poker, with noise on the reward."""

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        return _noisy(super().play(task, start, luck), luck)


@dataclass(kw_only=True)
class NoisySokoban(Sokoban):
    """Sokoban, with noise on the reward."""

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        return _noisy(super().play(task, start, luck), luck)


@dataclass(kw_only=True)
class WordyKuhn(Kuhn):
    """Kuhn poker, with its rules repeated to make prompts longer."""

    repeats: int = 1

    def rules(self, task: Task) -> str:
        return " ".join([super().rules(task)] * self.repeats)
