"""The random sample of semantic hits, and what its verdicts say about all of them."""

import random
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.cache import Hit
from pipeline.directives import Mode
from pipeline.entries import Verdict
from pipeline.keys import Query
from pipeline.matching import Matcher
from pipeline.oversight.calibration import Labelled, interval, upper_bound
from pipeline.store.database import Database
from pipeline.store.matches import Kind, Match, audit_scores
from pipeline.store.writer import Writer

RECENT_A_SECOND = 10  # enough for a person to look at, whatever the traffic
PLOTTED_THRESHOLDS = 40
SEMANTIC_MODES: tuple[Mode, ...] = ("strict", "broad")


class Sampler:
    def __init__(self, writer: Writer, matcher: Matcher, rate: float, retention: Callable[[], float]) -> None:
        self._writer = writer
        self._matcher = matcher
        self._rate = rate
        self._retention = retention
        self._second, self._recent = 0, 0

    def observe(self, query: Query, mode: Mode, hit: Hit) -> None:
        if (second := int(time.time())) != self._second:
            self._second, self._recent = second, 0
        self._recent += 1
        if self._recent <= RECENT_A_SECOND:
            self._record("recent", query, mode, hit)
        if random.random() < self._rate:
            self._record("audit", query, mode, hit)

    def _record(self, kind: Kind, query: Query, mode: Mode, hit: Hit) -> None:
        assert hit.verdict
        match = Match.of(kind, hit.entry, query.tenant, query.namespace, query.question, self._retention())
        matcher, threshold = self._matcher.version, self._matcher.thresholds[mode].score
        self._writer.add_match(match._replace(mode=mode, matcher=matcher, threshold=threshold, **hit.verdict._asdict()))


def sampled_hits(database: Database, matcher: Matcher, mode: Mode) -> list[tuple[float, bool | None]]:
    """A random sample of what today's thresholds serve: each score, with its verdict if it has one.

    What was sampled under a tighter threshold is left out, as it lacks the lowest scores.
    """
    least = matcher.thresholds[mode].score
    scored = (
        (matcher.serving_score(Verdict(row.similarity, row.same_answer, row.same_intent), mode), row.correct)
        for row in audit_scores(database, matcher.version, mode)
        if row.threshold <= least
    )
    return [(score, correct) for score, correct in scored if score is not None and score >= least]


def audited(database: Database, matcher: Matcher, mode: Mode) -> list[Labelled]:
    return [Labelled(score, correct) for score, correct in sampled_hits(database, matcher, mode) if correct is not None]


def wrong_hits(database: Database, matcher: Matcher) -> dict[str, dict[str, Any]]:
    """For each mode, the wrong share of its semantic hits, with a 95% interval."""
    report: dict[str, dict[str, Any]] = {}
    for mode in SEMANTIC_MODES:
        verdicts = [row.correct for row in audited(database, matcher, mode)]
        judged, wrong = len(verdicts), verdicts.count(False)
        share, bounds = (wrong / judged, interval(wrong, judged)) if judged else (None, None)
        report[mode] = {"judged": judged, "wrong": wrong, "share": share, "interval": bounds}
    return report


def trade_off(database: Database, matcher: Matcher, mode: Mode) -> list[dict[str, float | None]]:
    """At each threshold from today's up: the share of semantic hits that is kept, and how many of those are wrong."""
    sample, points = sampled_hits(database, matcher, mode), []
    for threshold in np.linspace(matcher.thresholds[mode].score, 1, PLOTTED_THRESHOLDS).tolist() if sample else ():
        kept = [correct for score, correct in sample if score >= threshold]
        judged, wrong = len(kept) - kept.count(None), kept.count(False)
        share, bound = (wrong / judged, float(upper_bound(wrong, judged))) if judged else (None, None)
        points.append({"threshold": threshold, "kept": len(kept) / len(sample), "wrong": share, "bound": bound})
    return points
