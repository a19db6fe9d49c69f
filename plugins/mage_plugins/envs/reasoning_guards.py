"""What keeps reasoning-gym's scorers from running a reply, or paying a wrong one."""

import inspect
import math
import re
import sys
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

from mage_pl.support import without_markdown

# Some of the library's scorers run an answer as Python. They are given formulas only: numbers,
# operators, brackets, single letters, and the names of common functions.
_RUNS_ANSWERS = re.compile(r"\b(?:eval|exec|parse_expr|sympify)\(\s*\w*answer")
_FORMULA = re.compile(
    r"""(?:\d++(?:\.\d+)?+|[-+*/^()\[\],\s]|'\w?'|"\w?"|"""
    r"\b(?:[A-Za-z_]|a?(?:sin|cos|tan)h?|sec|csc|cot|exp|log|ln|sqrt|pi|Abs)\b)*+",
    re.ASCII,
)
_NUMBER = re.compile(r"-?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3}(?!\d))?")
_GROUPED = re.compile(r"(?<![\d,.])\d{1,3}(?:,\d{3})+(?![\d,])")
Entry = dict[str, Any]


def score(name: str, dataset: Any, answer: str, entry: Entry) -> float:
    """The library's score, for the best spelling of the answer that passes the guards."""
    best, guard = 0.0, _GUARDS.get(name)
    for spelling in dict.fromkeys(_spellings(answer, str(entry["answer"]))):
        if _runs_answers(type(dataset).__module__) and not _FORMULA.fullmatch(spelling):
            best = max(best, float(spelling == entry["answer"]))
            continue
        try:
            paid = float(dataset.score_answer(spelling, entry))
            if math.isfinite(paid) and (paid < 1 or guard is None or guard(spelling, entry)):
                best = max(best, paid)
        except Exception:  # a scorer raises whatever a strange answer leads to
            continue
        if best >= 1:
            break
    return best


def _spellings(answer: str, reference: str) -> Iterator[str]:
    yield answer
    yield (bare := without_markdown(answer).strip().removesuffix(".").strip("$ "))
    if reference.casefold() == bare.casefold() in ("true", "false", "yes", "no"):
        yield reference
    number = _without_groups(bare).removeprefix("+")
    is_padded = any(re.match(r"-?0\d", one) for one in (number, reference))  # digits, not a value
    if _NUMBER.fullmatch(number) and _NUMBER.fullmatch(reference) and not is_padded:
        yield reference if Decimal(number) == Decimal(reference) else bare


def _without_groups(text: str) -> str:
    return _GROUPED.sub(lambda number: number[0].replace(",", ""), text)


def _numbers(text: str) -> list[float]:
    return [float(number) for number in _NUMBER.findall(text)]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _same_numbers(answer: str, entry: Entry) -> bool:
    wanted = _numbers(entry["answer"])
    return any(
        len(given) == len(wanted)
        and all(math.isclose(*pair, rel_tol=5e-12) for pair in zip(given, wanted, strict=True))
        for given in map(_numbers, (answer, _without_groups(answer)))
    ) and "not" not in _words(answer)


def _as_many_numbers(answer: str, entry: Entry) -> bool:
    return len(_numbers(answer)) == len(_numbers(entry["answer"])) and _no_denial(answer, entry)


def _same_kind_of_grid(answer: str, entry: Entry) -> bool:
    return _as_many_numbers(answer, entry) and set(_numbers(answer)) <= {0, 1}


def _no_denial(answer: str, entry: Entry) -> bool:
    return {"not", "or", "nan"}.isdisjoint(_words(answer))


def _same_words(answer: str, entry: Entry) -> bool:
    return _words(answer) == _words(entry["answer"])


def _same_chance(answer: str, entry: Entry) -> bool:
    return math.isclose(Fraction(answer), Fraction(entry["answer"]), rel_tol=1e-3)


def _uses_the_cards(answer: str, entry: Entry) -> bool:
    return sorted(map(abs, _numbers(answer))) == sorted(entry["metadata"]["numbers"])


# The scorers that give full marks to wrong answers, with what else an answer must pass.
_GUARDS: dict[str, Callable[[str, Entry], bool]] = {
    "advanced_geometry": _as_many_numbers,
    "coin_flip": _same_chance,
    "complex_arithmetic": _no_denial,
    "decimal_arithmetic": _same_numbers,
    "fraction_simplification": _same_numbers,
    "game_of_life_halting": _same_words,
    "gsm_symbolic": _same_numbers,
    "kakurasu": _same_kind_of_grid,
    "knights_knaves": _no_denial,
    "letter_jumble": _same_words,
    "number_format": _same_numbers,
    "number_sorting": _same_numbers,
    "polynomial_equations": _as_many_numbers,
    "puzzle24": _uses_the_cards,
    "quantum_lock": _no_denial,
    "sokoban": _no_denial,
    "spell_backward": _same_words,
    "survo": _as_many_numbers,
    "time_intervals": _same_numbers,
    "word_sorting": _same_words,
}


@lru_cache(maxsize=64)
def _runs_answers(module: str) -> bool:
    return bool(_RUNS_ANSWERS.search(inspect.getsource(sys.modules[module])))
