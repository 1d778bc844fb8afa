"""Both questions must hold the same numbers, however they are written, in the same roles."""

import re
import unicodedata
from collections import Counter
from decimal import Context, Decimal
from typing import NamedTuple

from text_to_num import alpha2digit

from pipeline.guards.language import zipf
from pipeline.guards.text import plain, remembered, versus

# Words that are as often no count at all: "which one", "at first", "half-life".
VAGUE = {"one": "1", "first": "1", "once": "1", "single": "1", "double": "2", "both": "2", "triple": "3"}
MULTIPLES = {"dozen": 12, "k": 10**3, "thousand": 10**3, "lakh": 10**5, "million": 10**6, "crore": 10**7}
MULTIPLES |= {"billion": 10**9, "trillion": 10**12}
IDIOMS = {"twice": "2 times", "thrice": "3 times", "half a dozen": "6", "a dozen": "12"}
ROMAN = {"I": 1, "V": 5, "X": 10}
EXACT = Context(prec=2000)

_IDIOM = re.compile(rf"\b(?:{'|'.join(IDIOMS)})\b", re.IGNORECASE)
_VAGUE = re.compile(rf"\b(?:{'|'.join(VAGUE)})\b", re.IGNORECASE)
_MULTIPLE = re.compile(rf"\b(\d+(?:\.\d+)?)([kK]| (?:{'|'.join(MULTIPLES)}))s?\b")
_LONE_SECOND = re.compile(r"\b(a|per|each|every|one|\d+)([ -])second\b", re.IGNORECASE)
_ROMAN = re.compile(r"\b[IVX]{2,5}\b")
_HYPHEN = re.compile(r"(?<=[A-Za-z]{3})-(?=[A-Za-z]{2})")
_GROUPED = re.compile(r"(?<![\d,])\d{1,3}(?:,\d{3})+(?!,?\d)")
_LISTED = re.compile(r"\d (?:and|or|vs\.?|versus) (?:[A-Za-z]+\.? ?)?\d")
_NUMBER = re.compile(
    r"(?P<currency>[$£€¥₹])?(?P<value>\d+(?:[.:]\d+)*|(?<![\w.])\.\d+)(?:st\b|nd\b|rd\b|th\b)?"
    r"(?=[ -]?(?:°|degrees? )? ?(?P<unit>%|[^\W\d_]+(?:/[^\W\d_]+)?)?)"
)


class Quantity(NamedTuple):
    value: str
    unit: str  # whatever word or sign goes with the number


@remembered
def with_digits(text: str) -> str:
    """`text` with its numbers written as digits."""
    text = _IDIOM.sub(
        lambda idiom: IDIOMS[idiom[0].lower()], _GROUPED.sub(lambda n: n[0].replace(",", ""), plain(text))
    )
    text = _MULTIPLE.sub(lambda n: str(EXACT.multiply(Decimal(n[1]), MULTIPLES[n[2].strip().lower()])), text)
    text = _LONE_SECOND.sub(r"\1\2sec", _ROMAN.sub(lambda numeral: str(_from_roman(numeral[0])), text))
    return str(alpha2digit(_HYPHEN.sub(" ", text), "en", threshold=2))


@remembered
def quantities(text: str) -> tuple[Quantity, ...]:
    digits = with_digits(text)
    found = [Quantity(_canonical(n["value"]), n["currency"] or n["unit"] or "") for n in _NUMBER.finditer(digits)]
    if not digits.isascii():
        found += [Quantity(char, "") for char in digits if unicodedata.category(char) in ("No", "Nl")]
    return tuple(found)


def difference(a: str, b: str) -> str | None:
    first, second = ([quantity.value for quantity in quantities(text)] for text in (a, b))
    if first == second:
        return None
    for own, other, other_text in ((first, second, b), (second, first, a)):
        vague = Counter(VAGUE[word.lower()] for word in _VAGUE.findall(other_text))
        if Counter(own) - Counter(other) - vague:
            return versus(first, second)
    shared = Counter(first) & Counter(second)
    in_order = [value for value in first if value in shared] == [value for value in second if value in shared]
    return None if in_order or _same_roles(a, b) or _only_listed(a, b) else f"in another order: {versus(first, second)}"


def _same_roles(a: str, b: str) -> bool:
    """Numbers may change places if each keeps a unit of its own, as "15% of $40" does."""

    def roles(text: str) -> dict[str, str]:
        return {unit.removesuffix("s") if zipf(unit) < 6 else "": value for value, unit in quantities(text)}

    return roles(a) == roles(b) and len(roles(a)) == len(quantities(a)) == len(quantities(b))


def _only_listed(a: str, b: str) -> bool:
    """Two numbers joined by "and" or "or" have no roles to swap."""
    return all(len(quantities(text)) == 2 and _LISTED.search(with_digits(text)) for text in (a, b))


def _canonical(value: str) -> str:
    """Drops only ".0" and ":00", as "3.10" and "007" can be versions and codes."""
    return re.sub(r"^(\d+)(?:\.0+|:00)$", r"\1", "0" + value if value[0] == "." else value)


def _from_roman(numeral: str) -> int:
    values = [ROMAN[letter] for letter in numeral]
    return sum(
        -value if value < following else value for value, following in zip(values, [*values[1:], 0], strict=True)
    )
