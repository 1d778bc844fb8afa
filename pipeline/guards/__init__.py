"""Checks for differences that the models cannot see, or see unreliably. A guard can only turn a hit into a miss."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from pipeline.guards import dates, language, literals, negation, numbers, operators, other_languages, payload, units

GUARDS: dict[str, Callable[[str, str], str | None]] = {
    "number": numbers.difference,
    "unit": units.difference,
    "date": dates.difference,
    "operator": operators.difference,
    "literal": literals.difference,
    "payload": payload.difference,
    "negation": negation.difference,
}


class Objection(NamedTuple):
    guard: str
    detail: str  # quotes the questions, so it stays out of logs and headers


def objections(a: str, b: str, languages: language.Languages = language.ENGLISH) -> Iterator[Objection]:
    if languages != language.ENGLISH:
        yield from (Objection(*found) for found in other_languages.differences(a, b))
    for name, difference in GUARDS.items():
        if detail := difference(a, b):
            yield Objection(name, detail)


def load_tables(languages: language.Languages) -> None:
    """Reads the word and unit tables now, which would otherwise delay the first request by half a second."""
    for known in {languages, language.ENGLISH}:
        language.unreadable("How far is 5 km?", known)
    units.difference("5 km", "5 miles")


def version() -> str:
    """Changes with any guard, so that pairings approved by older guards are judged again."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
