"""Both questions must be negated equally often."""

import re

from pipeline.guards.text import plain, remembered

_EXPLICIT = re.compile(
    r"\b(?:not|no(?!\.? ?\d)|non|never|none|neither|nobody|nothing|nowhere|without|cannot"
    r"|(?:do|does|did|is|are|was|were|ca|wo|has|have|had|could|should|would)nt)\b|n't\b"
)
# These can stand in for a negation ("cannot" and "unable to"), but need no partner. The model judges them.
_IMPLIED = re.compile(
    r"\b(?:unable|impossible|fail\w*|refus\w+|avoid\w*|lack\w*|exclud\w+|except|missing"
    r"|forg[eo]t\w*|stopped)\b|\w[- ]free\b"
)
_EITHER_WAY = re.compile(r"\bor (?:why )?(?:not|no)\b|\bif not\b|\bnot sure\b")


@remembered
def _negations(text: str) -> tuple[int, int]:
    text = _EITHER_WAY.sub("", plain(text).lower())
    return len(_EXPLICIT.findall(text)), len(_IMPLIED.findall(text))


def difference(a: str, b: str) -> str | None:
    (first, first_implied), (second, second_implied) = _negations(a), _negations(b)
    if first > second + max(0, second_implied - first_implied) or second > first + max(
        0, first_implied - second_implied
    ):
        return f"negated {first} versus {second} times"
    return None
