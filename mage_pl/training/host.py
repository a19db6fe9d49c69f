"""Seats the present weights at matches: for training, for panels, and as a frozen opponent."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch import Tensor

from mage_pl import evaluate, rollout, summary
from mage_pl.agents import Agent, Greedy, ModelAgent, TextAgent
from mage_pl.errors import ConfigError
from mage_pl.evaluate import Control, Played
from mage_pl.interfaces import Memory, Sampler
from mage_pl.rivals import Router
from mage_pl.rollout import PlayAll
from mage_pl.schema import plugin
from mage_pl.settings import PanelSettings, RolloutSettings
from mage_pl.tasks import Panel
from mage_pl.training.parallel import Ranks
from mage_pl.training.policy import Policy
from mage_pl.types import Group, Task

_CONTROLS: tuple[Control, ...] = ("no_memory", "swapped")
_EXACT = PanelSettings(exact=True)


@dataclass(frozen=True)
class Host:
    """`policy` is `None` for a sampler that is `text_only`."""

    policy: Policy | None
    sampler: Sampler
    settings: RolloutSettings
    memory: Memory
    ranks: Ranks | None = None

    @contextmanager
    def agent(self, temperature: float, top_p: float = 1.0, top_k: int = 0) -> Iterator[Agent]:
        """The agent with the present weights, and any opponents that are models."""
        with ExitStack() as held:
            agent = held.enter_context(self.alone(temperature, top_p, top_k))
            yield Router(agent, self, held)

    @contextmanager
    def alone(self, temperature: float, top_p: float = 1.0, top_k: int = 0) -> Iterator[Agent]:
        sampler, decoding = self.sampler, (temperature, top_p, top_k)
        agent: Agent
        try:
            sampler.load(self.policy)
            if self.policy is None:
                agent = TextAgent(self.settings.max_prompt_tokens, sampler, *decoding)
            else:
                agent = ModelAgent(self.policy.chat, sampler, *decoding)
            yield agent if temperature else Greedy(agent)
        finally:
            sampler.unload()

    def frozen(self, weights: dict[str, Tensor]) -> AbstractContextManager[Agent]:
        """Other weights over the same base model, sampled in this process."""
        if self.policy is None:
            raise ConfigError("a snapshot needs the model that it was taken from")
        policy = self.policy.with_weights(weights)
        sampler = replace(self.sampler) if self.sampler.exact else plugin(Sampler, "local")  # type: ignore[type-var]
        return replace(self, policy=policy, sampler=sampler).alone(self.settings.temperature)

    @contextmanager
    def playing(self, temperature: float) -> Iterator[PlayAll]:
        with self.agent(temperature) as agent:
            yield partial(self.ranks.play if self.ranks else rollout.play, agent=agent)

    @contextmanager
    def evaluating(self, panel: PanelSettings = _EXACT) -> Iterator[PlayAll]:
        with self.agent(*decoding(panel)) as agent:
            # A branch finds its forks by being played, so each rank plays all of an exact panel.
            shared = self.ranks.play if self.ranks and not panel.exact else rollout.play
            yield partial(shared, agent=agent)

    def groups(
        self, tasks: Sequence[Task], size: int, play: PlayAll, vary: Callable[[Task, int], Task]
    ) -> list[Group]:
        return rollout.play_groups(tasks, size, self.settings, self.memory, play, vary)

    def panel(self, panel: Panel, control: Control | None = None) -> Played:
        with self.evaluating(panel.settings) as play:
            return evaluate.play_panel(panel, self.settings, self.memory, play, control)

    def summary(self, panel: Panel, played: Played) -> dict[str, Any]:
        """Play the controls too, and give the panel's entry in `test.json`."""
        remembers = (panel.episodes or self.settings.episodes) > 1
        controls: dict[str, Played] = {
            name: self.panel(panel, name) if remembers else replace(played, failed=0)
            for name in _CONTROLS
        }
        entry = summary.summarize(panel, self.settings, played, controls)
        if panel.env.value(panel.env.seats[0]) is not None:
            with self.evaluating() as play:
                loss = evaluate.exploitability(panel, self.settings, self.memory, play)
            entry["exploitability"] = loss
        return entry


def decoding(panel: PanelSettings) -> tuple[float, float, int]:
    return 0 if panel.exact else panel.temperature, panel.top_p, panel.top_k
