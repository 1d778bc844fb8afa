"""Months, weekdays, halves of the day and eras must agree. Their digits are the number guard's."""

import re

from pipeline.guards.numbers import with_digits
from pipeline.guards.text import remembered, versus

NAMES = (
    "january february april june july august september october november december "
    "monday tuesday wednesday thursday friday saturday sunday"
).split()
# "May", "march" and the short forms are also ordinary words, so they need a capital or a number beside them.
SHORT = "(?:march|may|sept|" + "|".join(name[:3] for name in [*NAMES, "march"]) + ")"

_NAME = re.compile(
    rf"\b(?i:({'|'.join(NAMES)})s?)\b|(?<=[a-z] )(?=[A-Z])(?i:({SHORT}))\b"
    rf"|\b(?i:({SHORT}))(?=\.? \d)|\d(?:st|nd|rd|th)? (?:of )?(?i:({SHORT}))\b"
)
_CLOCK_OR_ERA = re.compile(r"\d ?([ap]\.?m|b\.?c|a\.?d)(?:\.?e)?\b", re.IGNORECASE)


@remembered
def _dates(text: str) -> tuple[str, ...]:
    text = with_digits(text)
    names = ["".join(groups)[:3] for groups in _NAME.findall(text)]
    return tuple(found.lower().replace(".", "") for found in names + _CLOCK_OR_ERA.findall(text))


def difference(a: str, b: str) -> str | None:
    return None if _dates(a) == _dates(b) else versus(_dates(a), _dates(b))
