"""An LLM judges the review queue, and the threshold tightens when the verdicts exceed the budget."""

import asyncio
import math
from collections.abc import Sequence
from functools import partial

from pipeline.keys import digest
from pipeline.lease_keeper import LeaseKeeper
from pipeline.live_settings import stored_name
from pipeline.matching import Matcher
from pipeline.oversight.audit import SEMANTIC_MODES, audited
from pipeline.oversight.calibration import Labelled, calibrate, curve, interval
from pipeline.policy import AuditOptions
from pipeline.stages import Evaluate
from pipeline.store.counters import read_overrides, set_overrides, spend
from pipeline.store.database import Database
from pipeline.store.matches import give_verdict, list_matches
from pipeline.store.writer import Writer
from pipeline.tasks import log

AUDIT_LEASE = digest("audit")
JUDGED_TOGETHER = 8


class Auditor:
    def __init__(
        self,
        database: Database,
        writer: Writer,
        leases: LeaseKeeper,
        matcher: Matcher,
        judge: Evaluate,
        options: AuditOptions,
    ) -> None:
        self._database = database
        self._writer = writer
        self._leases = leases
        self._matcher = matcher
        self._judge = judge
        self._options = options

    async def audit(self) -> None:
        if not await self._leases.acquire(AUDIT_LEASE):
            return
        try:
            await self._judge_queue()
        finally:
            await self._leases.release(AUDIT_LEASE)
            await self._tighten()

    async def _judge_queue(self) -> None:
        pay = partial(spend, name="judge:calls", most_a_day=self._options.max_judge_calls_a_day)
        for match in await asyncio.to_thread(list_matches, self._database, "audit", JUDGED_TOGETHER):
            if not await self._writer.write(pay):
                return
            scores = await self._judge((match["stored"], match["question"]))
            correct = None if scores is None else scores[match["mode"] == "broad"] >= 0.5
            await self._writer.write(partial(give_verdict, match_id=match["id"], correct=correct, judge="llm"))

    async def _tighten(self) -> None:
        overrides = await self._database.quick(read_overrides, self._database)
        budget = overrides.get(stored_name("max_wrong", self._matcher), self._options.max_wrong)
        for mode in SEMANTIC_MODES:
            name = stored_name(f"{mode}_score", self._matcher)
            tighter = tightened(await asyncio.to_thread(audited, self._database, self._matcher, mode), budget)
            if tighter is not None and tighter > max(overrides.get(name, 0), self._matcher.thresholds[mode].score):
                await self._writer.write(partial(set_overrides, values={name: tighter}))
                self._writer.count(f"tightened:{mode}")
                log.warning("Audits found more wrong hits than the budget, so %s now needs %.4f.", mode, tighter)


def tightened(sample: Sequence[Labelled], budget: float) -> float | None:
    """None unless the whole interval is above the budget: chance alone would otherwise ratchet the threshold up."""
    if not sample or interval(sum(not row.correct for row in sample), len(sample))[0] <= budget:
        return None
    if proven := calibrate(sample, budget):
        return proven.threshold
    thresholds, hits, wrong = curve(sample)
    within = thresholds[wrong <= budget * hits]
    return float(within[-1]) if len(within) else min(1.0, math.nextafter(thresholds[0], 2))
