"""An operator in one question must be in the other, as the same sign or as its name."""

import re
import unicodedata

from pipeline.guards.numbers import quantities, with_digits
from pipeline.guards.text import remembered, versus

NAMES = {
    "+": r"plus|add(?:ed|ing)?|sum",
    "-": r"minus|subtract(?:ed|ing)?|negative|below 0",
    "*": r"times|multipl(?:y|ied|ying)|product",
    "/": r"divid(?:e|ed|ing)|quotient",
    "^": r"power|squared|cubed",
    "%": r"per ?cent|mod(?:ulo)?",
    "<": r"(?:less|smaller|fewer) than",
    ">": r"(?:greater|more|larger|bigger) than",
    "=": r"equals?",
    "!": r"factorial",
    "√": r"square root",
}
ARITHMETIC = frozenset("+-*/^")
SAME_SIGN = {"\u00d7": "*", "x": "*", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!="}

_NAME = {sign: re.compile(rf"\b(?:{names})\b", re.IGNORECASE) for sign, names in NAMES.items()}
_OPERAND_BEFORE = r"(?:(?<=[\d)])|(?<=\b[a-z]))"
_SIGN = re.compile(
    r"[!<>=+*^%|~]*[<>=+*^%|~]|&&"
    # Hyphens, slashes and "x" are operators only between operands: not in "e-mail", "and/or" or "COVID-19".
    rf"|{_OPERAND_BEFORE} ?[-/&] ?(?=[\d(]|[a-z]\b)|(?<![\w-])-(?=[$.]?\d)|//|(?<=\d) ?x ?(?=\d)|(?<=\d)!"
    r"|[^\x00-\x7f]"
)


@remembered
def _signs(text: str) -> tuple[str, ...]:
    found = (sign.strip() for sign in _SIGN.findall(with_digits(text)))
    return tuple(SAME_SIGN.get(sign, sign) for sign in found if sign.isascii() or unicodedata.category(sign) == "Sm")


@remembered
def _mentioned(text: str) -> frozenset[str]:
    return frozenset(_signs(text)).union(sign for sign, name in _NAME.items() if name.search(with_digits(text)))


def difference(a: str, b: str) -> str | None:
    first, second = _signs(a), _signs(b)
    if first != second:
        reordered = set(first) == set(second)
        if reordered or not (_mentioned(b).issuperset(first) and _mentioned(a).issuperset(second)):
            return versus(first, second)
    if len(quantities(a)) > 1:
        own, other = _mentioned(a) & ARITHMETIC, _mentioned(b) & ARITHMETIC
        if own - other and other - own:
            return versus(sorted(own), sorted(other))
    return None
