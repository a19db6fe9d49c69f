"""All that a prompt takes from the environment, so that an agent can be prompted without it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mage_pl.config.sections import DataConfig
from mage_pl.core.chance import Chance, derive
from mage_pl.core.environment import Environment, Play, Task
from mage_pl.core.errors import ConfigError
from mage_pl.core.messages import Message
from mage_pl.core.settings import ReplyFormat
from mage_pl.core.tools import Tool
from mage_pl.rollout import tasks

_TASKS = 16


@dataclass(kw_only=True)
class Briefing(Environment):
    """Stands in for the environment that was trained on.

    Attributes:
        text: The rules; `None` where they differ from task to task.
    """

    text: str | None
    opening: list[Message] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    has_opponent: bool = False
    max_turns: int = Environment.max_turns
    reward_scale: float = Environment.reward_scale
    notes: tuple[str, ...] = ()
    takes_any_reply: bool = False
    reply_format: ReplyFormat | None = None

    @classmethod
    def of(cls, data: DataConfig) -> "Briefing":
        chance, opponents = Chance(derive("briefing")), data.opponents("train")
        drawn = [tasks.draw(data.env, opponents, "train", chance) for _ in range(_TASKS)]
        rules, env = {task.env.rules(task) for task in drawn}, drawn[0].env
        openings = {tuple(getattr(t.env, "opening_messages", lambda _: ())(t)) for t in drawn}
        offered = (getattr(task.env, "offered_tools", lambda _: ())(task) for task in drawn)
        return cls(
            tools=list({tool: None for tools in offered for tool in tools}),
            text=rules.pop() if len(rules) == 1 else None,
            opening=list(openings.pop()) if len(openings) == 1 else [],
            has_opponent=drawn[0].opponent is not None,
            max_turns=int(env.max_turns),
            reward_scale=float(env.reward_scale),
            notes=tuple(env.notes),
            takes_any_reply=bool(env.takes_any_reply),
            reply_format=getattr(env, "reply_format", None),
        )

    def rules(self, task: Task) -> str:
        if self.text is None:
            raise ConfigError("the rules differed from task to task in training: pass `rules`")
        return self.text

    def opening_messages(self, task: Task) -> Sequence[Message]:
        return self.opening

    def offered_tools(self, task: Task) -> Sequence[Tool]:
        return self.tools

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        raise NotImplementedError("the program that calls the agent is its environment")
