"""A trained agent for a program to call, with no trainer and no environment."""

import json
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

import torch

from mage_pl.config import interpolation, schema, secrecy
from mage_pl.config.sections import DataConfig
from mage_pl.config.trees import Tree
from mage_pl.core.environment import Observation, Opponent, Outcome, Player, Task
from mage_pl.core.errors import ConfigError
from mage_pl.core.messages import Action
from mage_pl.core.plugins import Memory
from mage_pl.core.sampler import Sampler, Site
from mage_pl.core.settings import PolicySettings, RolloutSettings
from mage_pl.core.trajectory import Episode, MetaEpisode, Reply
from mage_pl.files import migrations
from mage_pl.files.text import read_text, user_path
from mage_pl.model import checkpoint, hardware, loading
from mage_pl.model.policy import Policy
from mage_pl.rollout.briefing import Briefing
from mage_pl.rollout.participant import Ask, Participant
from mage_pl.rollout.runner import Runner
from mage_pl.rollout.toolbox import Toolbox

T = TypeVar("T")
FILE = "mage_agent.json"  # in an export


class Agent:
    """It is prompted exactly as in training.

    Attributes:
        notes: Its note on each episode so far. Read it, change it, or assign another list.
        reply: Its latest reply, with the prompt.
    """

    def __init__(
        self, runner: Runner, briefing: Briefing, toolbox: Toolbox, temperature: float, seed: int
    ) -> None:
        self._toolbox, self._max_turns = toolbox, briefing.max_turns
        anyone = Opponent("anyone", schema.plugin(Player, "random"))
        task = Task(briefing, seed, opponent=anyone if briefing.has_opponent else None)
        self._side = Participant(MetaEpisode(task), 0, runner.settings, runner.memory)
        self._held, self._playing, self._seen = ExitStack(), False, ""
        self._held.callback(runner.sampler.close)
        self._responder = self._held.enter_context(runner.alone(temperature))
        self.notes: list[str] = []
        self.reply = Reply()

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        rules: str | None = None,
        tools: Sequence[Callable[..., Any]] = (),
        memory: Memory | None = None,
        sampler: Sampler | None = None,
        temperature: float = 0.0,
        seed: int = 0,
        device: str = "cpu",
    ) -> Self:
        """From a checkpoint, a run's folder, or what `mage export` wrote.

        Args:
            rules: In place of those of training.
            tools: A function for each tool that it was trained with, under the same name.
            memory: In place of the stored one.
            sampler: Such as `openai`, for a server that has the exported model.
        """
        path, sampler = user_path(path), sampler or schema.plugin(Sampler, "local")
        saved = None if (path / FILE).is_file() else checkpoint.read(checkpoint.locate(path))
        card = card_of(saved) if saved else json.loads(read_text(path / FILE))
        card = migrations.migrated("agent", card, path)
        secrecy.require_whole({"memory": None if memory else card["memory"]})
        rollout = schema.read(RolloutSettings, card["rollout"], "rollout")[0]
        memory = memory or schema.read(Memory, card["memory"], "memory")[0]
        briefing = schema.read_object(Briefing, card["briefing"] or {"text": None}, "briefing")[0]
        briefing = briefing if rules is None else replace(briefing, text=rules)
        briefing.rules(Task(briefing, seed))  # they may be missing
        functions = {getattr(tool, "func", tool).__name__: tool for tool in tools}
        if lacking := [tool.name for tool in briefing.tools if tool.name not in functions]:
            raise ConfigError(f"this agent was trained with tools: pass {lacking} in `tools`")
        toolbox = Toolbox({tool.name: functions[tool.name] for tool in briefing.tools})
        if sampler.text_only and "choice" in (rollout.action.format, rollout.reflection.format):
            raise ConfigError("this agent's replies are constrained, which that sampler cannot do")
        settings = PolicySettings(name=str(path), lora=None, chat_options=card["chat_options"])
        if saved:
            settings = replace(checkpoint.stored_policy(saved), trust_remote_code=False)
        memory.prepare()
        sampler.check(settings)
        policy = None
        if not sampler.text_only:
            source = checkpoint.find_base(saved, settings) if saved else loading.find(settings)
            policy = Policy(source, rollout, torch.float32 if device == "cpu" else torch.bfloat16)
            if saved:
                checkpoint.restore(saved, policy)
            policy.to(device)
        sampler.open(Site(rollout, device=hardware.gpu_number(torch.device(device))))
        return cls(Runner(policy, sampler, rollout, memory), briefing, toolbox, temperature, seed)

    def act(self, observation: str, actions: Sequence[str] = ()) -> str | None:
        """Its move; `None` if that is unreadable or not among `actions`.

        It calls its tools on the way. After `None`, the same observation asks again.
        """
        seen = Observation(observation, tuple(actions))
        self._begin()
        steps = self._side.steps
        if not (steps and steps[-1].action is None and observation == self._seen):
            self._side.see(seen)
        self._seen = observation
        for left in reversed(range(self._max_turns)):
            action = self._answered(self._side.act(seen))
            if not (isinstance(action, Action) and action.calls.each):
                return action or None
            if left:
                self._side.see(seen := self._toolbox.answer(action.calls))
        return None

    def reflect(self, outcome: str, reward: float = 0.0, success: bool | None = None) -> str:
        """End the episode, and give the note that it writes on it.

        Only templates that show a reward or a win need those. A reward above 0 is taken for a win.
        """
        self._begin()
        won = reward > 0 if success is None else success
        episode, self._playing = self._side.end(Outcome(outcome, reward, won)), False
        self._answered(self._side.reflect())
        self._side.meta.turns.clear()
        self._side.seen.clear()
        self.notes = [*self.notes, episode.reflection]
        return episode.reflection

    def close(self) -> None:
        """Free what sampling holds."""
        self._held.close()

    def _begin(self) -> None:
        """Unless an episode is under way. It then reads the notes as they stand."""
        if self._playing:
            return
        if isinstance(self.notes, str) or not all(isinstance(note, str) for note in self.notes):
            raise TypeError("`notes` must be a list of texts")
        episodes, wanted = self._side.meta.episodes, len(self.notes)
        played = [*episodes[:wanted], *[Episode("", 0.0, False)] * (wanted - len(episodes))]
        episodes[:] = [
            episode if episode.reflection == note else replace(episode, reflection=note, kept=None)
            for episode, note in zip(played, self.notes, strict=True)
        ]
        self._side.begin()
        self._playing = True

    def _answered(self, asking: Generator[Ask, Reply, T]) -> T:
        with closing(asking):
            try:
                ask = next(asking)
                while True:
                    self._responder.submit(0, ask)
                    ((_, self.reply),) = next(filter(None, iter(self._responder.poll, None)))
                    ask = asking.send(self.reply)
            except StopIteration as end:
                result: T = end.value
                return result


def card_of(saved: dict[str, Any]) -> Tree:
    """What an agent needs beside its weights, from a checkpoint."""
    stored = interpolation.resolve(checkpoint.safe_config(saved))
    model, briefing = stored["model"], checkpoint.section(saved).get("briefing")
    if briefing is None and "data" in stored:
        try:  # the environment itself may still be at hand
            data = {key: stored["data"][key] for key in ("env", "population")}
            briefing = schema.to_plain(Briefing.of(schema.read_object(DataConfig, data, "data")[0]))
        except ConfigError:
            briefing = None
    return {
        "version": migrations.VERSIONS["agent"],
        "rollout": model.get("rollout", {}),
        "memory": model.get("memory", "reflections"),
        "chat_options": model["policy"]["chat_options"],
        "briefing": briefing,
    }
