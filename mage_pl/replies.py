"""Reads the action or the reflection out of a reply."""

import re
from collections.abc import Sequence

from mage_pl.settings import ReplyFormat

MAX_REFLECTION_CHARACTERS = 2000
_DECORATION = " \t\r\n*_`\"'.!"


def read_action(
    reply: str, form: ReplyFormat, legal: Sequence[str], *, unlisted: bool = False
) -> str | None:
    """The action, spelt as in `legal`; `None` if it is unreadable, or illegal unless `unlisted`."""
    answer = _answer(reply, form, "action")
    if not answer or not legal:
        return answer or None
    if answer in legal:
        return answer
    bare = _bare(answer)
    return next((action for action in legal if _bare(action) == bare), answer if unlisted else None)


def read_reflection(reply: str, form: ReplyFormat) -> str | None:
    """The reflection; `None` if there is none."""
    return _answer(reply, form, "remark")[:MAX_REFLECTION_CHARACTERS] or None


def written(answer: str, form: ReplyFormat, tag: str) -> str:
    """The shortest reply that is read as `answer`."""
    return {"tagged": f"<{tag}>{answer}</{tag}>", "boxed": f"\\boxed{{{answer}}}"}.get(form, answer)


def last_boxed(text: str) -> str | None:
    """The content of the last `\\boxed{...}` whose braces balance."""
    opened: list[int | None] = []  # for each open brace: where its content starts, if it is a box
    found = None
    for brace in re.finditer(r"\\boxed\s*\{|\\[{}]|[{}]", text):
        if brace[0] == "}":
            if opened and (start := opened.pop()) is not None:
                found = start, brace.start()
        elif brace[0] not in (r"\{", r"\}"):
            opened.append(None if brace[0] == "{" else brace.end())
    return text[found[0] : found[1]].strip() if found else None


def _answer(reply: str, form: ReplyFormat, tag: str) -> str:
    """The last complete tag after any thinking; or, with no tags asked for, all after it."""
    if form == "choice":
        return reply
    reply = re.split(r"(?i)</think>", reply)[-1]
    reply = re.split(r"(?i)<think>", reply)[0]  # thinking that was cut short holds no answer
    if form in ("plain", "bare"):
        return reply.strip()
    if form == "boxed":
        return re.sub(
            r"\\(?:text|texttt|textbf|mathrm)\{([^{}]*)\}", r"\1", last_boxed(reply) or ""
        )
    _, *opened = re.split(rf"(?i)<\s*{tag}\s*>", reply)
    closed = [re.split(rf"(?i)</\s*{tag}\s*>", part) for part in opened]
    return next((parts[0].strip() for parts in reversed(closed) if len(parts) > 1), "")


def _bare(text: str) -> str:
    return " ".join(text.strip(_DECORATION).casefold().split())
