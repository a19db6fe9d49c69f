"""Compares two answers, and finds where a solution gives one away."""

import logging
import math
import re
from functools import cache, partial
from typing import Any

from mage_pl.support import import_extra
from mage_plugins.envs.maths import notation
from mage_plugins.envs.maths.finding import plain, unwrapped
from mage_plugins.envs.shared.worker import time_limit

_ANNOUNCED = r"\\boxed|\\fbox|^####[^\n]*\s*\Z|\banswer is\b"
_RELATIVE_TOLERANCE = 1e-4
_WORD, _WORDS_OF_TALK = re.compile(r"(?<!\S)[A-Za-z]{2,}(?=[\s,.])"), 8


def before_answer(solution: str, answer: str) -> str:
    """The solution up to where it first announces a result, or writes this answer."""
    shown = re.search(f"{_ANNOUNCED}|{_spellings(answer)}", solution, re.I | re.M)
    return solution[: shown.start()] if shown else solution


def same_text(gold: str, given: str) -> bool:
    """Spaces beside a sign do not count, nor the case of a word."""
    first, second = (re.sub(r" (?=[-+=])|(?<=[-+=]) ", "", _words(one)) for one in (gold, given))
    is_word = re.fullmatch("[A-Za-z][a-z]{2,}|[Nn]o", first)
    return first.casefold() == second.casefold() if is_word else first == second


def is_talk(gold: str, given: str) -> bool:
    """Sentences that lack a whole-number answer. The LaTeX grammar is slow to refuse them."""
    digits = gold.replace(",", "").lstrip("0")
    lacks = digits.isdecimal() and digits not in re.sub(r"[\s,{}\\!]", "", given)
    return lacks and len(_WORD.findall(given)) >= _WORDS_OF_TALK


def load() -> None:
    """In the checking process: import and warm the parser, which no answer should pay for."""
    _math_verify()


def equivalent(gold: str, given: str, lenient: bool, seconds: float) -> bool:
    """In the checking process. Both are read by a LaTeX grammar, and never as Python."""
    library = _math_verify()
    with time_limit(seconds):
        try:
            golds, givens = (_parse(library, one) for one in notation.latex(unwrapped(gold), given))
            if lenient and _nearly([*golds, _words(gold)], [*givens, _words(given)]):
                return True
            return bool(library.verify(golds, givens, timeout_seconds=None))
        except Exception:  # SymPy raises errors of every kind
            return False


@cache
def _math_verify() -> Any:
    library = import_extra("math_verify", "math")
    logging.getLogger("math_verify").setLevel(logging.ERROR)  # it warns that it has no time limit
    # It rounds to six decimals, so that all tiny values are equal, and has no setting against it.
    grader = library.grader
    grader.sympy_numeric_eq = partial(notation.same_value, grader.sympy_numeric_eq)
    library.verify(_parse(library, r"\frac{x}{2}"), _parse(library, "0.5 x"), timeout_seconds=None)
    return library


def _parse(library: Any, answer: str) -> list[Any]:
    """The expression, if it can be read, and its normalized text."""
    latex = [library.LatexExtractionConfig(boxed_match_priority=0)]
    boxed = "\\boxed{" + answer + "}"
    return list(library.parse(boxed, latex, extraction_mode="first_match", parsing_timeout=None))


def _nearly(golds: list[Any], givens: list[Any]) -> bool:
    """What QuestA accepts besides equivalence: any case, any brackets, and percentages."""
    if _bare_texts(golds) & _bare_texts(givens):
        return True
    gold, given = _number(golds[0]), _number(givens[0])
    return math.isfinite(gold) and any(
        math.isclose(given, gold * scale, rel_tol=_RELATIVE_TOLERANCE) for scale in (1, 100, 0.01)
    )


def _bare_texts(forms: list[Any]) -> set[str]:
    texts = (form for form in forms if isinstance(form, str))
    return {re.sub(r"\s", "", text.casefold()).strip("()[]{}") for text in texts} - {""}


def _number(form: Any) -> float:
    try:
        return math.nan if isinstance(form, str) else float(form)
    except TypeError:
        return math.nan


def _words(answer: str) -> str:
    return " ".join(plain(unwrapped(answer)).split())


def _spellings(answer: str) -> str:
    """A pattern for the answer on its own, whatever its spaces, braces and thousands commas."""
    answer = re.sub(r"\\[$%]|\$|\^\{?\\circ\}?|\\(left|right)\b|\\[!,;]", "", _words(answer))
    tokens = re.findall(r"\\[a-zA-Z]+|[^\s{},]", re.sub(r"^0+(?=\d+$)", "", answer))
    parts = [r"\\[dt]?frac" if token.endswith("frac") else re.escape(token) for token in tokens]
    body = r"(?:[\s{},]|\\left|\\right|\\[!,;])*+".join(parts)
    if not body:
        return "(?!)"
    before = r"(?<![\w^\\])(?<![\^_]\{)(?<!\d\.)0*" if tokens[0].isalnum() else ""
    after = r"(?![a-z])" if tokens[-1].isalpha() else ""
    return before + body + (r"(?!\d|\.0*[1-9])" if tokens[-1].isdigit() else after)
