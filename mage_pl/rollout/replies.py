"""Reads the action or the reflection out of a reply."""

import re
from collections.abc import Sequence
from functools import lru_cache

from mage_pl.core.settings import ReplyFormat
from mage_pl.core.trajectory import Reply
from mage_pl.files.limits import MAX_REPLY_CHARACTERS
from mage_pl.rollout import thoughts

MAX_REFLECTION_CHARACTERS = 2000
_DECORATION = " *_`\"'.!\u201c\u201d\u2018\u2019"
_LATEX_TEXT = re.compile(r"\\(?:text|texttt|textbf|mathrm)\{([^{}]*)\}")
_FENCE = re.compile(r"(?s)```(?:\w*+[ \r]*+\n)?((?:(?!```).)++)```")
_EMPHASIS = re.compile(r"(\*{1,3}+|_{1,3}+|`{1,3}+)(?!\s)((?:(?!\1).)++)(?<!\s)\1[.!]?")
_LEAD_IN = re.compile(r"^(?:(?:[-+>]|#+) |(?:action|move|answer)[*_]*: ?)")


def in_full(reply: Reply) -> str:
    """Its text, after the marker with which the chat template opened a thought, if it did."""
    free = reply.prompt_ids and not reply.choices
    return thoughts.opened(reply.prompt) + reply.text if free else reply.text


def said(reply: str) -> str:
    """What a reply says outside its thinking."""
    return thoughts.said(reply) if len(reply) <= MAX_REPLY_CHARACTERS else ""


def read_action(
    reply: str, form: ReplyFormat, legal: Sequence[str], *, unlisted: bool = False
) -> str | None:
    """The action, spelt as in `legal`; `None` if it is unreadable, or illegal unless `unlisted`.

    Where nothing is listed, the answer stays as it was written.
    """
    typed = _answer(reply, form, "action")
    if not typed or not legal or typed in legal:
        return typed or None
    if (answer := without_markdown(typed)) in legal:
        return answer
    spellings, bare = _spellings(tuple(legal)), _bare(answer)
    led = _LEAD_IN.sub("", " ".join(answer.casefold().split()).strip(_DECORATION))
    found = spellings.get(bare) or spellings.get(_bare(led.strip("[]()$ ")))
    if found or not unlisted:
        return found
    return typed if typed.isidentifier() else answer or None


def read_reflection(reply: str, form: ReplyFormat) -> str | None:
    """The reflection; `None` if there is none."""
    note = _answer(reply, form, "remark")
    note = _LATEX_TEXT.sub(r"\1", note) if form == "boxed" else note
    return note[:MAX_REFLECTION_CHARACTERS] or None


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
    reply = said(reply)
    if form in ("plain", "bare"):
        return reply.strip()
    if form == "boxed":
        return last_boxed(reply) or ""
    _, *opened = re.split(rf"(?i)<\s*{tag}\s*>", reply)
    closed = [re.split(rf"(?i)<\s*/\s*{tag}\s*>", part) for part in opened]
    return next((parts[0].strip() for parts in reversed(closed) if len(parts) > 1), "")


def without_markdown(answer: str) -> str:
    """Without LaTeX's text commands, and a code fence or emphasis that encloses all of it."""
    answer = _LATEX_TEXT.sub(r"\1", answer)
    if fenced := _FENCE.fullmatch(answer):
        answer = fenced[1].strip()
    for _ in range(3):
        if found := _EMPHASIS.fullmatch(answer):
            answer = found[2]
    return answer


@lru_cache(256)
def _spellings(legal: tuple[str, ...]) -> dict[str, str | None]:
    """Each action by its bare form; `None` where that could mean several."""
    found: dict[str, str | None] = {"": None}
    for action in dict.fromkeys(legal):
        bare = _bare(action)
        found[bare] = None if bare in found else action
    return found


def _bare(text: str) -> str:
    """Without capitals, decoration, and spaces beside punctuation."""
    text = " ".join(text.casefold().split()).strip(_DECORATION)
    return re.sub(r" (?=[^\w-])|(?<=\W) ", "", text)
