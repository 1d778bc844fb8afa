"""What the guards share."""

import re
from collections.abc import Iterable
from functools import lru_cache

# A question is read once, however many candidates it meets.
remembered = lru_cache(maxsize=4096)

WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)*")
_PLAIN = str.maketrans(
    "\u2018\u2019\u201c\u201d\u00ab\u00bb\u300c\u300d\u300a\u300b\u2212\u2013\u00a0", '\'\'""""""""-- '
)


@remembered
def plain(text: str) -> str:
    """Typographic quotes, dashes and spaces, as typed on a keyboard."""
    return text.translate(_PLAIN).strip()


def position(part: str, text: str) -> int:
    """Where `part` first stands in `text` other than inside a longer word, or -1."""
    at = text.find(part)
    while at >= 0:
        before, after = text[at - 1 : at] if at else "", text[at + len(part) :][:1]
        if not (_joins(before) and part[0].isalnum()) and not (_joins(after) and part[-1].isalnum()):
            break
        at = text.find(part, at + 1)
    return at


def _joins(char: str) -> bool:
    return char.isalnum() and char < "\u3000"  # Chinese and Korean put no space beside a Latin word


def versus(a: Iterable[object], b: Iterable[object]) -> str:
    return " versus ".join(", ".join(map(str, side)) or "none" for side in (a, b))
