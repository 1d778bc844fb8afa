"""Bounds on the share of hits that are wrong, and the threshold that keeps that share within a budget."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

CONFIDENCE = 0.95
MOST_STARTS = 4
START_GROWTH = 2.5
LABEL_MULTIPLES = np.geomspace(1, 1000, 400)


class Labelled(NamedTuple):
    score: float  # the highest threshold at which the pair is a hit
    correct: bool


class Curve(NamedTuple):
    """The hits, and the wrong ones among them, at each threshold from the strictest down."""

    thresholds: NDArray[np.float64]
    hits: NDArray[np.int64]
    wrong: NDArray[np.int64]


class Calibration(NamedTuple):
    threshold: float
    hits: int
    wrong: int
    bound: float


def upper_bound(wrong: ArrayLike, hits: ArrayLike, risk: float = 1 - CONFIDENCE) -> Any:
    """Clopper and Pearson's: the true share is above it with a probability of at most `risk`."""
    from scipy.special import betaincinv  # most gateways never need it, and it takes 30 MB

    right = np.subtract(hits, wrong)
    return np.where(right > 0, betaincinv(np.add(wrong, 1), np.maximum(right, 1e-9), 1 - risk), 1.0)


def interval(wrong: int, hits: int) -> tuple[float, float]:
    risk = (1 - CONFIDENCE) / 2
    return 1 - float(upper_bound(hits - wrong, hits, risk)), float(upper_bound(wrong, hits, risk))


def curve(labelled: Iterable[Labelled]) -> Curve:
    rows = sorted(labelled, reverse=True)
    scores = np.minimum([row.score for row in rows], 1.0)
    ends = np.flatnonzero(np.diff(scores, append=-1.0))  # a threshold cannot part equal scores
    return Curve(scores[ends], ends + 1, np.cumsum([not row.correct for row in rows], dtype=np.int64)[ends])


def calibrate(labelled: Iterable[Labelled], budget: float, confidence: float = CONFIDENCE) -> Calibration | None:
    """The threshold with the most hits whose bound meets the budget, if there is one.

    Trying every threshold and keeping the best would break the bound. So each of a few walks goes from strict to
    loose and stops at its first failure, which needs no correction, and the walks share the risk. Where they start
    depends on the scores alone.
    """
    thresholds, hits, wrong = curve(labelled)
    if not len(hits):
        return None
    starts = _starts(int(hits[-1]), budget, 1 - confidence)
    bounds = upper_bound(wrong, hits, (1 - confidence) / len(starts))
    passes = np.append(bounds <= budget, False)
    reached = [at + int(passes[at:].argmin()) - 1 for at in np.searchsorted(hits, starts) if passes[at]]
    if not reached:
        return None
    best = max(reached)
    return Calibration(float(thresholds[best]), int(hits[best]), int(wrong[best]), float(bounds[best]))


def labels_needed(labelled: Iterable[Labelled], budget: float, confidence: float = CONFIDENCE) -> float | None:
    """How many times as many labels would do, if they fell like these. None if no amount would."""
    _, hits, wrong = curve(labelled)
    for multiple in LABEL_MULTIPLES[1:].tolist() if len(hits) else ():
        starts = _starts(int(multiple * hits[-1]), budget, 1 - confidence)
        places = [at for at in np.searchsorted(multiple * hits, starts) if at < len(hits)]
        bounds = upper_bound(multiple * wrong[places], multiple * hits[places], (1 - confidence) / len(starts))
        if (bounds <= budget).any():
            return float(multiple)
    return None


def least_hits(budget: float, risk: float = 1 - CONFIDENCE) -> int:
    """How many hits, none of them wrong, it takes to meet the budget."""
    return math.ceil(math.log(risk) / math.log1p(-budget))


def _starts(hits: int, budget: float, risk: float) -> list[float]:
    """The first walk starts as early as it can pass. Later ones get past a few wrong hits among the top scores."""
    for walks in range(MOST_STARTS, 1, -1):
        starts = [least_hits(budget, risk / walks) * START_GROWTH**walk for walk in range(walks)]
        if starts[-1] <= hits:
            return starts
    return [least_hits(budget, risk)]
