"""How a word of one question relates to the words that only the other has."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from rapidfuzz.distance import OSA

NEGATING_PREFIXES = ("un", "dis", "in", "im", "ir", "il", "de", "non", "anti", "mis")
_ENDING = re.compile(r"(?<=...)(?:ations?|ions?|ments?|ings?|ie[sd]|ed|es|ly|e|y|(?<!s)s)$")

Lexicon = Mapping[str, list[list[str]]]  # "synonyms" and "contrasts", each a list of sets of words


def stem(word: str) -> str:
    return re.sub(r"(?<=..)(.)\1$", r"\1", _ENDING.sub("", word))


class WordRelations:
    def __init__(self, lexicon: Lexicon) -> None:
        self._synonyms = _partners(lexicon["synonyms"])
        self._contrasts = _partners(lexicon["contrasts"])

    def contrast(self, first: str, second: str) -> bool:
        shorter, longer = sorted((first, second), key=len)
        negated = len(shorter) > 2 and longer.endswith(shorter) and longer.removesuffix(shorter) in NEGATING_PREFIXES
        return negated or second in self._contrasts.get(first, ())

    def kin(self, first: str, second: str) -> bool:
        return first == second or second in self._synonyms.get(first, ())


def is_slip(first: str, second: str) -> bool:
    """Two letters swapped, or one left out of a long word."""
    if OSA.distance(first, second, score_cutoff=1) != 1:
        return False
    return sorted(first) == sorted(second) or (len(first) != len(second) and min(len(first), len(second)) > 4)


def _partners(sets: Iterable[Collection[str]]) -> dict[str, set[str]]:
    partners: defaultdict[str, set[str]] = defaultdict(set)
    for members in sets:
        stems = {stem(member.lower()) for member in members if member.isalpha()}
        for member in stems:
            partners[member] |= stems - {member}
    return dict(partners)
