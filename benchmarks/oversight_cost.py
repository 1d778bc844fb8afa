"""What timing, counting and sampling add to a hit. They cannot be turned off, so they are timed on their own."""

import asyncio
import time
from pathlib import Path

from deployments.matching_plan import plan_matching
from paracache.settings import Settings
from pipeline import trace
from pipeline.cache import Hit
from pipeline.entries import Entry, Verdict
from pipeline.keys import Query
from pipeline.ledger import Ledger
from pipeline.oversight.audit import Sampler
from pipeline.policy import Price
from pipeline.store.database import Database
from pipeline.store.writer import Writer
from tests.support.entries import new_entry, put

HITS_BETWEEN_WRITES = 2000
WRITES = 20


def oversight_seconds(folder: Path) -> dict[str, float]:
    """For each kind of hit, with its share of the writes that follow."""
    settings, database, new = Settings(), Database(f"sqlite:///{folder}/cache.db"), new_entry("How do I pay?")
    entry = Entry(put(database, new)[0], *(getattr(new, name) for name in Entry._fields[1:]))
    query, writer = Query(entry.scope, "How can I pay?", "tenant", "", "model"), Writer(database, settings)
    ledger = Ledger(writer, {"*": Price(input=1, output=4)})
    sampler = Sampler(writer, plan_matching(settings).matcher(None), settings.audit.rate, lambda: 3600)

    async def seconds(hit: Hit) -> float:
        started = time.perf_counter()
        for _ in range(WRITES):
            for _ in range(HITS_BETWEEN_WRITES):
                trace.current.set(request := trace.Trace())
                trace.spent("store", time.perf_counter())
                if hit.verdict:
                    sampler.observe(query, "strict", hit)
                ledger.outcome(hit, query.model)
                ledger.finish(request).encode()
            await writer.flush()
        return (time.perf_counter() - started) / (WRITES * HITS_BETWEEN_WRITES)

    hits = {"an exact hit": Hit(entry), "a semantic hit": Hit(entry, "semantic", 0.99, Verdict(0.9, 0.99, 0.99))}
    return {name: asyncio.run(seconds(hit)) for name, hit in hits.items()}
