"""Chooses thresholds on development pairs: the most right hits within a limit on wrong ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from models.embedder import LocalEmbedder
from models.verifier import AlbertVerifier
from pipeline import guards
from pipeline.files.pairs import Pair
from pipeline.freshness import is_about_the_present
from pipeline.guards.language import unreadable

# The verifier learnt from close pairs, and is erratic on distant ones, which a large cache offers it all the time.
# These are the highest floors that cost about one point of right hits on the development pairs.
FLOORS = {"strict": 0.75, "broad": 0.7}
HEADS = {"strict": 1, "broad": 2}
CANDIDATE_SCORES = np.arange(50, 1001) / 1000


@dataclass
class DevSet:
    name: str
    pairs: Sequence[Pair]
    max_wrong: dict[str, float]  # by mode, as a share of the "different" pairs


def scores(pairs: Sequence[Pair], embedder: LocalEmbedder, verifier: AlbertVerifier) -> NDArray[np.float64]:
    """Similarity, same answer and same intent for each pair. All are 0 if a guard objects."""
    table = np.zeros((len(pairs), 3))
    rows = [
        row
        for row, (a, b, *_) in enumerate(pairs)
        if not any(unreadable(text) or is_about_the_present(text) for text in (a, b))
        and not any(guards.objections(a, b))
    ]
    firsts, seconds = (embedder.encode([pairs[row][side] for row in rows]) for side in (0, 1))  # type: ignore[misc]
    predicted = verifier.predict([(pairs[row].a, pairs[row].b) for row in rows])
    for row, first, second, heads in zip(rows, firsts, seconds, predicted, strict=True):
        if first is not None and second is not None and heads:
            table[row] = (first @ second, *heads)
    return table


def choose(sets: Sequence[DevSet], embedder: LocalEmbedder, verifier: AlbertVerifier) -> dict[str, object]:
    tables = [scores(dev.pairs, embedder, verifier) for dev in sets]
    served = [np.zeros(len(table), bool) for table in tables]
    chosen: dict[str, object] = {"embedder": embedder.fingerprint}
    for mode, floor in FLOORS.items():  # broad also serves whatever strict does
        for score in CANDIDATE_SCORES.tolist():
            hits = [
                before | ((table[:, 0] >= floor) & (table[:, HEADS[mode]] >= score))
                for table, before in zip(tables, served, strict=True)
            ]
            if all(
                _share(hit, dev, same=False) <= dev.max_wrong.get(mode, 1) for hit, dev in zip(hits, sets, strict=True)
            ):
                break
        served, chosen[mode] = hits, {"similarity": floor, "score": score}
        for hit, dev in zip(hits, sets, strict=True):
            print(f"{mode} at {score}, {dev.name}: {_share(hit, dev, True):.1%} / {_share(hit, dev, False):.1%}")
    return chosen


def _share(hits: NDArray[np.bool_], dev: DevSet, same: bool) -> float:
    labelled = np.array([pair.same == same for pair in dev.pairs])
    return float(hits[labelled].sum() / max(1, labelled.sum()))
