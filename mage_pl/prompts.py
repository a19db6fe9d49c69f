"""Writes what the agent reads: the rules, its memory, and this episode so far."""

from collections.abc import Sequence
from dataclasses import dataclass

from mage_pl.settings import ReplyFormat
from mage_pl.types import Kind, Memo

_HOW_TO_ANSWER: dict[tuple[Kind, ReplyFormat], str] = {
    ("act", "tagged"): "Think it through, then put your move inside <action></action>.",
    ("act", "plain"): "Answer with your move alone.",
    ("reflect", "tagged"): (
        "The episode is over. Think about what it showed, then put a note for your next "
        "episode inside <remark></remark>."
    ),
    ("reflect", "plain"): "Write a note for your next episode.",
}


@dataclass(frozen=True)
class Prompt:
    """A prompt in parts. What many turns share comes first, so that it is computed once."""

    rules: str
    memory: tuple[Memo, ...]
    present: str

    def text(self, dropped: int = 0) -> str:
        """The whole prompt, less its `dropped` oldest memos."""
        memory = "".join(f"{memo.title}: {memo.text}\n" for memo in self.memory[dropped:])
        return f"{self.rules}\n\n{memory}This episode:\n{self.present}"


def present(lines: Sequence[str], kind: Kind, form: ReplyFormat, legal: Sequence[str]) -> str:
    """This episode so far, then the legal answers, then how to give one."""
    listed = f"{'Moves' if kind == 'act' else 'Notes'}: {', '.join(legal)}" if legal else ""
    return "\n".join(filter(None, [*lines, listed, _HOW_TO_ANSWER.get((kind, form))]))
