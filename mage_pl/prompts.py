"""Writes what the agent reads: the rules, its memory, and this episode so far."""

from collections.abc import Sequence
from dataclasses import dataclass

from mage_pl.settings import ReplyFormat
from mage_pl.types import Kind, Memo

_HOW_TO_ANSWER: dict[tuple[Kind, ReplyFormat], str] = {
    ("act", "tagged"): "Think it through, then put your move inside <action></action>.",
    ("act", "boxed"): "Think it through, then put your move inside \\boxed{}.",
    ("act", "plain"): "Answer with your move alone.",
    ("reflect", "tagged"): (
        "The episode is over. Think about what it showed, then put a note for your next "
        "episode inside <remark></remark>."
    ),
    ("reflect", "boxed"): (
        "The episode is over. Think about what it showed, then put a note for your next "
        "episode inside \\boxed{}."
    ),
    ("reflect", "plain"): "Write a note for your next episode.",
}


@dataclass(frozen=True)
class Prompt:
    """A prompt in parts. What many turns share comes first, so that it is computed once.

    `dialogue` holds this episode's earlier questions and replies, where memory is a chat.
    """

    rules: str
    memory: tuple[Memo, ...]
    present: str
    dialogue: tuple[str, ...] = ()
    heading: str = "This episode:\n"

    def messages(self, dropped: int = 0) -> tuple[str, ...]:
        """The user's messages and the model's in turn, less the `dropped` oldest memos."""
        messages = [f"{self.rules}\n\n" if self.rules else ""]
        parts = [(f"{m.title}: ", *m.dialogue, f"{m.text}\n") for m in self.memory[dropped:]]
        heading = self.heading if self.rules or parts else ""  # a lone problem stands as it is
        for title, first, *rest in [*parts, (heading, *self.dialogue, self.present)]:
            messages[-1] += title + first
            messages += rest
        return tuple(messages)

    def text(self, dropped: int = 0) -> str:
        return "\n".join(self.messages(dropped))


def roles(messages: Sequence[str]) -> list[dict[str, str]]:
    """Messages as chat templates and servers take them."""
    return [{"role": ("user", "assistant")[i % 2], "content": m} for i, m in enumerate(messages)]


def present(lines: Sequence[str], kind: Kind, form: ReplyFormat, legal: Sequence[str]) -> str:
    """This episode so far, then the legal answers, then how to give one."""
    listed = f"{'Moves' if kind == 'act' else 'Notes'}: {', '.join(legal)}" if legal else ""
    return "\n".join(filter(None, [*lines, listed, _HOW_TO_ANSWER.get((kind, form))]))
