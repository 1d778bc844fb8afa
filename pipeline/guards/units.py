"""A number must keep its unit, and one unit may not replace another of its kind."""

from functools import cache
from typing import Any, NamedTuple

import pint

from pipeline.guards.language import zipf
from pipeline.guards.numbers import quantities
from pipeline.guards.text import WORD, remembered, versus

CURRENCIES = {"$": "dollar", "usd": "dollar", "€": "euro", "eur": "euro", "£": "gbp", "¥": "yen", "₹": "rupee"}
CURRENCIES |= {"jpy": "yen", "inr": "rupee", "rs": "rupee"}
# Where everyday writing differs from pint's scientific spelling.
EVERYDAY = {"c": "celsius", "f": "fahrenheit", "centigrade": "celsius", "kilo": "kg", "kilos": "kg", "km/h": "kph"}
EVERYDAY |= {"kb": "kB", "mb": "MB", "gb": "GB", "tb": "TB", "mcg": "ug", "l": "liter", "ml": "mL"}
FUNCTION_WORD_ZIPF = 5.7  # pint reads "in", "at" and "as" as inch, atmosphere and attosecond


class Unit(NamedTuple):
    name: str
    measures: str


@cache
def _registry() -> Any:
    return pint.UnitRegistry()


@remembered
def _unit(word: str) -> Unit | None:
    lower = word.lower()
    currency = CURRENCIES.get(lower, lower.removesuffix("s"))
    if currency in CURRENCIES.values():
        return Unit(currency, "money")
    if len(word) > 1 and zipf(lower) >= FUNCTION_WORD_ZIPF and not lower.startswith(("year", "day")):
        return None
    # Case tells megabits from megabytes, but means nothing in a spelled-out name.
    spelling = EVERYDAY.get(lower if len(word) == 1 else word, lower if len(word) > 4 else word)
    for prefix, name, _ in _registry().parse_unit_name(spelling) or _registry().parse_unit_name(spelling.lower()):
        return Unit(prefix + name, str(_registry().get_dimensionality(name)))
    return None


@remembered
def _named(text: str) -> frozenset[Unit]:
    return frozenset(unit for word in WORD.findall(text) if len(word) > 1 and (unit := _unit(word)))


def _attached(text: str) -> dict[str, set[Unit]]:
    units: dict[str, set[Unit]] = {}
    for value, word in quantities(text):
        if word and word not in ("a", "am", "pm") and (unit := _unit(word)):
            units.setdefault(value, set()).add(unit)
    return units


def difference(a: str, b: str) -> str | None:
    first, second = _attached(a), _attached(b)
    for value in first.keys() & second.keys():
        if first[value] - second[value] and second[value] - first[value]:
            return versus(*([f"{value} {unit.name}" for unit in side[value]] for side in (first, second)))
    for own in _named(a) - _named(b):
        for other in _named(b) - _named(a):
            if own.measures == other.measures != "dimensionless":
                return versus([own.name], [other.name])
    return None
