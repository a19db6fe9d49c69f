"""Writes what the agent reads: the rules, its memory, and this episode so far."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from mage_pl.core.messages import Message
from mage_pl.core.settings import ReplyFormat
from mage_pl.core.trajectory import Kind, Memo

_MOVE = "Think it through, then put your move"
_NOTE = "The episode is over. Think about what it showed, then put a note for your next episode"
_HOW_TO_ANSWER: dict[tuple[Kind, ReplyFormat], str] = {
    ("act", "tagged"): _MOVE + " inside <action></action>.",
    ("act", "boxed"): _MOVE + " inside \\boxed{}.",
    ("act", "plain"): "Answer with your move alone.",
    ("reflect", "tagged"): _NOTE + " inside <remark></remark>.",
    ("reflect", "boxed"): _NOTE + " inside \\boxed{}.",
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
    dialogue: tuple[Message, ...] = ()
    heading: str = "This episode:\n"

    def messages(self, dropped: int = 0) -> tuple[Message, ...]:
        """The chat, less the `dropped` oldest memos. What the user says in a row is one message."""
        said = [_user(f"{self.rules}\n\n")] if self.rules else []
        for memo in self.memory[dropped:]:
            said += [_user(f"{memo.title}: "), *memo.dialogue, _user(f"{memo.text}\n")]
        heading = self.heading if said else ""  # a lone problem stands as it is
        said += [_user(heading), *self.dialogue, _user(self.present)]
        runs = groupby(said, lambda message: message.role)
        return tuple(Message(role, "".join(m.content for m in run)) for role, run in runs)

    def text(self, dropped: int = 0) -> str:
        return "\n".join(message.content for message in self.messages(dropped))

    def fewest_to_drop(self, fits: Callable[[int], bool]) -> int:
        """The memos to drop for `fits` to hold, or else all of them."""
        most = len(self.memory)
        return 0 if not most or fits(0) else bisect_left(range(most), True, 1, key=fits)


def _user(text: str) -> Message:
    return Message("user", text)


def present(lines: Sequence[str], kind: Kind, form: ReplyFormat, legal: Sequence[str]) -> str:
    """This episode so far, then the legal answers, then how to give one."""
    listed = f"{'Moves' if kind == 'act' else 'Notes'}: {', '.join(legal)}" if legal else ""
    return "\n".join(filter(None, [*lines, listed, _HOW_TO_ANSWER.get((kind, form))]))
