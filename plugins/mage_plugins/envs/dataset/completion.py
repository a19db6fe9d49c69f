"""All that the agent wrote for one row, as TRL's reward functions see it."""

from dataclasses import dataclass, field
from typing import Any

from mage_pl import Action, Observation


@dataclass
class Completion:
    """`last` is the latest reply, and `ids` are the tokens of all."""

    messages: list[dict[str, Any]] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)
    last: str = ""

    def add_reply(self, action: Action) -> None:
        self.last, self.ids = action.reply, [*self.ids, *action.ids]
        message: dict[str, Any] = {"role": "assistant", "content": action.reply}
        if calls := [call.as_dict() for call in action.calls.each if call.name]:
            message |= {"content": action.calls.text, "tool_calls": calls}
        self.messages.append(message)

    def add_results(self, action: Action, answer: Observation) -> None:
        for call, result in zip(action.calls.each, answer.results, strict=True):
            self.messages.append({"role": "tool", "name": call.name, "content": result})
