"""Reads the action or the reflection out of a reply."""

import re
from collections.abc import Sequence

from mage_pl.settings import ReplyFormat

MAX_REFLECTION_CHARACTERS = 2000
_DECORATION = " \t\r\n*_`\"'.!"


def read_action(reply: str, form: ReplyFormat, legal: Sequence[str]) -> str | None:
    """The action, spelt as in `legal`; `None` if the reply is unreadable or the action illegal."""
    answer = _answer(reply, form, "action")
    if not answer or not legal:
        return answer or None
    if answer in legal:
        return answer
    return next((action for action in legal if _bare(action) == _bare(answer)), None)


def read_reflection(reply: str, form: ReplyFormat) -> str | None:
    """The reflection; `None` if there is none."""
    return _answer(reply, form, "remark")[:MAX_REFLECTION_CHARACTERS] or None


def _answer(reply: str, form: ReplyFormat, tag: str) -> str:
    """The last complete tag after any thinking; or, with no tags asked for, all after it."""
    if form == "choice":
        return reply
    reply = re.split(r"(?i)</think>", reply)[-1]
    reply = re.split(r"(?i)<think>", reply)[0]  # thinking that was cut short holds no answer
    if form == "plain":
        return reply.strip()
    _, *opened = re.split(rf"(?i)<\s*{tag}\s*>", reply)
    closed = [re.split(rf"(?i)</\s*{tag}\s*>", part) for part in opened]
    return next((parts[0].strip() for parts in reversed(closed) if len(parts) > 1), "")


def _bare(text: str) -> str:
    return " ".join(text.strip(_DECORATION).casefold().split())
