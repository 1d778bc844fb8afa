"""A gateway's writes: committed together, in a thread, off the event loop."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pipeline.batching import Batcher
from pipeline.entries import Alias
from pipeline.store.capacity import Capacity, evict
from pipeline.store.counters import add_tallies
from pipeline.store.database import Database
from pipeline.store.matches import Match, record_matches
from pipeline.store.transaction import Transaction, transaction

Result = TypeVar("Result")
Change = Callable[[Transaction], Any]
MAX_DEFERRED = 100_000


@dataclass
class Deferred:
    """Bookkeeping that no request waits for. A crash loses at most a moment of it."""

    hits: dict[int, tuple[int, float]] = field(default_factory=dict)
    aliases: list[Alias] = field(default_factory=list)
    matches: list[Match] = field(default_factory=list)
    tallies: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))


class Writer:
    def __init__(self, database: Database, capacity: Capacity) -> None:
        self.capacity = capacity
        self._database = database
        self._deferred = Deferred()
        self._thread = ThreadPoolExecutor(1, "store-write")
        self._batcher: Batcher[Change, Any] = Batcher("store", self._commit, max_batch=256, lanes=1, max_waiting=4096)

    def write(self, change: Callable[[Transaction], Result]) -> asyncio.Future[Result]:
        """Resolves once the change is committed."""
        return self._batcher(change)

    def count(self, name: str, amount: float = 1) -> None:
        self._deferred.tallies[name] += amount

    def count_hit(self, entry_id: int) -> None:
        hits = self._deferred.hits
        if len(hits) < MAX_DEFERRED:
            hits[entry_id] = (hits.get(entry_id, (0, 0))[0] + 1, time.time())

    def add_alias(self, alias: Alias) -> None:
        if len(self._deferred.aliases) < MAX_DEFERRED:
            self._deferred.aliases.append(alias)

    def add_match(self, match: Match) -> None:
        if len(self._deferred.matches) < MAX_DEFERRED:
            self._deferred.matches.append(match)

    async def flush(self) -> None:
        deferred = self._deferred
        if not (deferred.hits or deferred.aliases or deferred.matches or deferred.tallies):
            return
        self._deferred = Deferred()

        def save(changes: Transaction) -> None:
            changes.count_hits(deferred.hits)
            changes.add_aliases(deferred.aliases)
            record_matches(changes, deferred.matches)
            add_tallies(changes, deferred.tallies)

        try:
            await self.write(save)
        except Exception:
            for name, amount in deferred.tallies.items():  # the count of an outage must outlast it
                self.count(name, amount)
            raise

    async def _commit(self, batch: list[Change]) -> list[Any]:
        hits, self._deferred.hits = self._deferred.hits, {}
        results, evicted = await asyncio.wrap_future(self._thread.submit(self._apply, batch, hits))
        if evicted:
            self.count("evictions", evicted)
        return results

    def _apply(self, batch: list[Change], hits: dict[int, tuple[int, float]]) -> tuple[list[Any], int]:
        with transaction(self._database) as changes:
            newest_before = changes.state["last_id"]
            changes.count_hits(hits)  # first, so that eviction sees them
            results = [change(changes) for change in batch]
            return results, evict(changes, self.capacity, newest_before)
