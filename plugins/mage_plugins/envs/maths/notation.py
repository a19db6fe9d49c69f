"""Numbers as people write them: what the LaTeX grammar needs spelt out, and when two are equal."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from mage_pl.support import import_extra

_LEAST_DECIMALS, _LEAST_DIGITS, _FLOAT_DIGITS = 6, 5, 15
_E_NOTATION = re.compile(
    r"(?<![\w.])(\d+\.?\d*|\.\d+)(?:[eE]|\\(?:text|mathrm)\{[eE]\})([-+]?\d+)(?![\d.]?\d)"
)
_EULER = re.compile(r"(?<![A-Za-z\\])e(?![A-Za-z])")
_ENDS_IN_A_VARIABLE = re.compile(r"(?<=[\d})])[a-df-hj-z]$")
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_SIGNS = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\xd7": r"\times ", "·": r"\cdot ", "π": r"\pi "}
)
_SIGNS |= {0xFF01 + n: chr(0x21 + n) for n in range(94)}  # full-width forms
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_Rewrite = tuple[str, str | Callable[[re.Match[str]], str]]
_REWRITES: list[_Rewrite] = [
    (r"(?<!\\)\$", ""),
    ("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺]+", lambda raised: f"^{{{raised[0].translate(_RAISED)}}}"),
    (r"(?<=[\w)])\s*\*\*\s*(?=[-\w(])", "^"),
    (r"\^\s*(?:\(([-+]?[\d./]+)\)|([-+]?\d+(?:\.\d+)?))", r"^{\1\2}"),
    (r"(?<=\d)\s*[xX]\s*(?=10\s*\^)", r"\\times "),
    (
        r"(?<![\d.])\d{1,3}(?:(?:\\[,; ]|\{,\}|,\\!|\s)\d{3})+(?!\d)",
        lambda n: re.sub(r"\D", "", n[0]),
    ),
    (r"(?<![\\a-z])(?:sqrt|√)\s*(?:\(([^()]*)\)|(\d+))", r"\\sqrt{\1\2}"),
    (
        rf"(?<=\d)[\s\\]*(?:text\{{\s*)?({'|'.join(_SCALES)})\b(?:[a-z ]*\}})?",
        lambda scale: rf"\times 10^{{{_SCALES[scale[1]]}}}",
    ),
    # math-verify knows a unit only in \text{}.
    (r"(?<=[\d}]) +(?!squared|cubed|factorial)([a-z]{4,}(?: [a-z]+){0,2})$", r"\\text{ \1}"),
]


def latex(gold: str, given: str) -> tuple[str, str]:
    """Both in LaTeX. `2e-1` is a fifth, unless the reference holds Euler's number."""
    gold = _E_NOTATION.sub(_power, gold.translate(_SIGNS))
    given = given.translate(_SIGNS)
    given = given if _EULER.search(gold) else _E_NOTATION.sub(_power, given)
    for pattern, replacement in _REWRITES:
        gold, given = re.sub(pattern, replacement, gold), re.sub(pattern, replacement, given)
    if _ENDS_IN_A_VARIABLE.search(gold):  # math-verify would drop it as a unit
        gold, given = (_ENDS_IN_A_VARIABLE.sub(r"{\g<0>}", one) for one in (gold, given))
    return gold, given


def same_value(theirs: Callable[..., bool], a: Any, b: Any, *settings: Any) -> bool:
    """Equal at any scale, or one is the other rounded to many places. `theirs` takes matrices."""
    sympy = import_extra("sympy", "math")
    if not all(isinstance(one, sympy.Expr) and not one.is_Matrix for one in (a, b)):
        return theirs(a, b, *settings)
    percent = sympy.UnevaluatedExpr(sympy.Rational(1, 100))
    if a.has(percent) != b.has(percent) and _same(sympy, a.subs(percent, 1), b.subs(percent, 1)):
        return True  # 12.5% for 12.5
    return _same(sympy, a, b)


def _same(sympy: Any, a: Any, b: Any) -> bool:
    first, second = (
        one.xreplace({n: sympy.Rational(str(n)) for n in one.atoms(sympy.Float)}).doit()
        for one in (a, b)
    )
    if first == second or not (first.is_number and second.is_number):
        return bool(sympy.expand(first - second) == 0)
    if not (first.is_finite and second.is_finite):
        return False
    gap = abs((first - second).evalf(30))
    is_exact = first.is_Rational and second.is_Rational
    noise = 0 if is_exact else abs(first.evalf(30)) / 10**60  # SymPy may not see that it is zero
    return bool(gap <= max(noise, *(_rounding(sympy, one) for one in (a, b))))


def _rounding(sympy: Any, number: Any) -> Any:
    """How far the value that a long decimal was rounded from may lie from it."""
    if len(decimals := number.atoms(sympy.Float)) != 1 or not (decimal := decimals.pop()):
        return 0
    _, digits, exponent = Decimal(str(decimal)).normalize().as_tuple()
    scale = abs((number.doit() / decimal).evalf())
    place = scale * sympy.Integer(10) ** (int(exponent) + max(len(digits) - _FLOAT_DIGITS, 0))
    is_long = len(digits) >= _LEAST_DIGITS and min(place, place / scale) * 10**_LEAST_DECIMALS < 2
    return place / 2 if is_long or len(digits) >= _FLOAT_DIGITS else 0


def _power(number: re.Match[str]) -> str:
    power = rf"{number[1].rstrip('.')} \times 10^{{{int(number[2])}}}"
    return f"({power})" if number.string[: number.start()].rstrip().endswith(("/", "^")) else power
