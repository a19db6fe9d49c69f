"""Finds the final answer in a reply or a solution."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mage_pl.support import last_boxed, without_markdown

MAX_ANSWER_CHARACTERS = 500
_MOST_BOXES, _LONGEST_GAP = 32, 80
_TEXT = re.compile(r"\\(?:text|texttt|textbf|mathrm)\{([^{}]*)\}")
# What may stand between boxes that are one answer: marks, labels such as `x_1 =` or `(b)`, `and`.
_LINK = re.compile(
    r"(?i)(?:\b(?:and|or)\b|\b[a-z](?:_?\{?\w\}?)?\s*=|\(?\b\w[.)]|\\q?quad|\\.|[\s$,;&*/-])*+"
)
_TURN = re.compile(
    r"(?i)[.!?]\s|\n\s*\n|\b(?:rather|no|not|wait|actually|instead|sorry|correct\w*|so|thus|hence"
    r"|therefore|then|giv\w+|final\w*)\b"
)
_DOUBT = re.compile(r"(?i)\b(?:or|maybe|perhaps|possibly|alternatively)\b")
_ANNOUNCEMENT = re.compile(
    r"(?im)(?P<hashes>(?<!#)####(?!#))|<answer>|\banswer[*_ ]{0,4}[:\uff1a]"
    r"|^[#*_ ]{0,9}(?:final )?answer[*_ ]{0,4}$"
    r"|\b(?:(?:the|my) (?:final |correct )?|final )answer is\b:?"
)
_HEADING = re.compile(r"[*_ ]*(?:\d+[.)] +\**)?[A-Za-z]{2}")
_END = re.compile(r"\n|[.!]\s|</answer>|,? (?:because|since|which)\b|\s\([A-Za-z]{3,} ")
_AFTERWORD = re.compile(r"(?<=[\d$*]),? +(?!Or\b)(?:I|[A-Z][a-z']+) [A-Za-z ,'!.]+$")


class _Box(NamedTuple):
    start: int
    end: int
    content: str


def readings(reply: str, *, lenient: bool = False) -> list[list[str]]:
    """The ways to read a reply's final answer, each as its parts. Nearly always there is one."""
    reply = reply.rpartition("</think>")[2].partition("<think>")[0]
    if lenient:
        *before, last = re.split(r"(?i)the (?:final )?answer is:?", reply)
        last = re.split(r"\n|\.\s", last.strip())[0] if before else last
        found = [[box if (box := last_boxed(reply)) is not None else last]]
    elif boxes := _boxes(reply):
        later = [a for a, firm in _announced(reply[boxes[-1].end :]) if firm and _is_value(a)]
        found = [later[-1:]] if later else _together(reply, boxes)
    else:
        said = [answer for answer, _ in _announced(reply)]
        found = [([a for a in said if re.search(r"\d|\\", a)] or said or [_whole(reply)])[-1:]]
    found = [parts for parts in found if sum(map(len, parts)) <= MAX_ANSWER_CHARACTERS]
    return [kept for parts in found if (kept := list(filter(None, map(unwrapped, parts))))]


def boxed(solution: str) -> str | None:
    """The last box, with those that stand together with it."""
    boxes = _boxes(solution)
    return ", ".join(dict.fromkeys(_together(solution, boxes)[0])) if boxes else None


def after_hashes(text: str) -> str | None:
    """The `72` of a last line `#### 72`."""
    _, hashes, answer = text.rstrip().rpartition("\n")[2].rpartition("####")
    return answer.strip() if hashes else None


def unwrapped(answer: str) -> str:
    """Without Markdown, the marks around a formula, or a closing stop."""
    for _ in range(3):
        answer = answer.strip().removesuffix(".").strip().removeprefix("**").removesuffix("**")
        for opening, closing in "``", "**", "__", (r"\(", r"\)"), (r"\[", r"\]"), "$$":
            if answer.startswith(opening) and answer.endswith(closing):
                answer = answer.removeprefix(opening).removesuffix(closing).strip()
    return answer.strip()


def plain(text: str) -> str:
    """Without LaTeX's marks for text."""
    return _TEXT.sub(r"\1", text)


def _boxes(text: str) -> list[_Box]:
    """Those whose braces balance, and that lie in no other."""
    opened: list[re.Match[str]] = []
    found: list[_Box] = []
    for brace in re.finditer(r"\\(?:boxed|fbox)\s*\{|\\[{}]|[{}]", text):
        if brace[0].endswith("{") and brace[0] != r"\{":
            opened.append(brace)
        elif brace[0] == "}" and opened and (box := opened.pop())[0] != "{":
            while found and found[-1].start > box.start():
                found.pop()
            end = min(brace.start(), box.end() + MAX_ANSWER_CHARACTERS + 1)
            found.append(_Box(box.start(), brace.end(), text[box.end() : end]))
    return found


def _together(text: str, boxes: list[_Box]) -> list[list[str]]:
    """Boxes in a list or a hedge are one answer. Those in a clause each may be, or be steps."""
    last, *earlier = boxes[::-1][:_MOST_BOXES]
    found = [[last.content.strip()]]
    for box in earlier:
        if last.start - box.end > _LONGEST_GAP:
            break
        gap = plain(text[box.end : last.start])
        is_listed = _LINK.fullmatch(gap)
        if not is_listed and _TURN.search(re.sub(r"(?i)[.!?]\s+(?=or\b)", " ", gap)):
            break
        if is_listed or _DOUBT.search(gap):
            found[-1].insert(0, box.content.strip())
        elif re.search(r"\band\b", gap):
            found.append([box.content.strip(), *found[-1]])
        else:
            break
        last = box
    return found


def _announced(text: str) -> Iterator[tuple[str, bool]]:
    """What follows each `####`, `Answer:` and "the answer is", and whether it is meant as final."""
    for found in list(_ANNOUNCEMENT.finditer(text))[-_MOST_BOXES:]:
        rest = text[found.end() : found.end() + 2 * MAX_ANSWER_CHARACTERS]
        rest = re.sub(r"\A[*_:]*\s+", "", rest)
        rest = re.sub(r"(?s)\A(?:\$\$.*?\$\$|\\\[.*?\\\])", lambda m: " ".join(m[0].split()), rest)
        answer = _AFTERWORD.sub("", _END.split(rest)[0].strip())
        is_heading = found["hashes"] and _HEADING.match(rest) and "\n" in rest.strip()
        if answer and not is_heading and not _ANNOUNCEMENT.search(answer):
            yield answer, not re.fullmatch(r"(?i)the answer is:?", found[0])


def _whole(reply: str) -> str:
    return without_markdown(reply.strip()) if reply.lstrip().startswith("```") else reply


def _is_value(answer: str) -> bool:
    return bool(re.search(r"\d", answer)) and not re.search(r"(?<![\\a-z])[a-z]{2}", answer, re.I)
