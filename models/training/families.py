"""Pairs from the model-written families in `data/`.

In a family, `=` lines need the same answer, a `~` line has the same intent, a `!` line needs a different
answer, and a `+` line adds or drops a condition.
"""

import random
import re
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

from rapidfuzz import fuzz

from models.training.examples import UNKNOWN, Example

DATA = Path(__file__).parent / "data"
Family = dict[str, list[str]]

_PIECE = re.compile(r"\w+|\W+")


def read_families(prefixes: tuple[str, ...] = ("families", "more", "free")) -> list[Family]:
    families = []
    for path in sorted(path for prefix in prefixes for path in DATA.glob(f"{prefix}_*.txt")):
        for block in path.read_text(encoding="utf-8").strip().split("\n\n"):
            family: Family = {mark: [] for mark in "=~!+"}
            for line in block.strip().splitlines():
                family[line[0]].append(line[2:].strip())
            families.append(family)
    return families


def read_lexicon() -> dict[str, list[list[str]]]:
    lines = {
        name: (DATA / f"{name}.txt").read_text(encoding="utf-8").splitlines() for name in ("synonyms", "contrasts")
    }
    return {name: [[member.strip() for member in line.split("|")] for line in sets] for name, sets in lines.items()}


def family_pairs(family: Family, rng: random.Random) -> Iterator[Example]:
    wordings = family["="]
    for a, b in [*combinations(wordings, 2), rng.sample(wordings, 2)]:
        yield Example(a, b, 1, 1)
    for loose in family["~"]:
        yield from (Example(wording, loose, UNKNOWN, 1) for wording in rng.sample(wordings, 2))
    for mark, same_intent in (("!", 0), ("+", UNKNOWN)):
        for miss in family[mark]:
            # Against its nearest wording it teaches the edit; against another, to find the edit inside a rewording.
            nearest, *others = sorted(wordings, key=lambda wording: -fuzz.ratio(wording, miss))
            yield Example(nearest, miss, 0, same_intent)
            yield Example(rng.choice(others), miss, 0, same_intent)


def transferred_pairs(family: Family, rng: random.Random) -> Iterator[Example]:
    """Makes a near miss's edit in another wording too. The two results need the same answer, and the model
    cannot learn that a sentence is "different" just from having seen it on a `!` line."""
    for miss in family["!"]:
        nearest, *others = sorted(family["="], key=lambda wording: -fuzz.ratio(wording, miss))
        before, after = _PIECE.findall(nearest), _PIECE.findall(miss)
        edits = [(old, new) for old, new in zip(before, after, strict=False) if old != new]
        changed = dict(edits)
        is_swap = len(edits) == 2 and set(changed) == set(changed.values())
        if len(before) != len(after) or not (is_swap or len(edits) == 1) or min(map(len, changed)) < 4 - 2 * is_swap:
            continue
        fitting = [other for other in others if all(_PIECE.findall(other).count(old) == 1 for old in changed)]
        for other in fitting if is_swap else rng.sample(fitting, min(1, len(fitting))):
            edited = "".join(changed.get(piece, piece) for piece in _PIECE.findall(other))
            yield Example(edited, miss, 1, 1)
            yield Example(edited, rng.choice(family["="]), 0, 0)
            if is_swap:
                yield from (Example(edited, nearest, 0, 0), Example(other, miss, 0, 0), Example(other, nearest, 1, 1))
