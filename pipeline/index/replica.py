"""A search replica. It owns nothing: it loads a snapshot, and follows the store."""

import asyncio
import os
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import faiss

from pipeline.index.faiss_scope import EXACT_UP_TO, FaissScope
from pipeline.index.shard import Shard
from pipeline.index.snapshot import Snapshots
from pipeline.stages import Neighbour, SearchRequest
from pipeline.store.capacity import LOGGED_CHANGES
from pipeline.store.feed import PAGE_CHANGES, POLL_SECONDS, Feed, Head
from pipeline.tasks import detach, repeat

TIDY_SECONDS = 1.0
CATCH_UP_SECONDS = 0.05
FEW_CHANGES = 64
SNAPSHOT_SECONDS = 10  # plus a second for every thousand vectors


class SearchReplica:
    """Searches and changes both run on the event loop, so FAISS needs no lock. Threads only read the live shard."""

    def __init__(self, feed: Feed, snapshots: Snapshots, threads: int = 1, on_gpu: bool = False) -> None:
        self._feed = feed
        self._snapshots = snapshots
        self._threads = threads
        self._on_gpu = on_gpu and faiss.get_num_gpus() > 0
        self._changing = asyncio.Lock()
        self._saved_seq: int | None = None
        self._saved_at = time.monotonic()
        self._newest_seq = 0
        faiss.omp_set_num_threads(1)
        self.shard = self._load(snapshots.load())

    def start(self) -> None:
        detach(repeat("Following the store", self.follow, POLL_SECONDS))
        detach(repeat("Index upkeep", self.tidy, TIDY_SECONDS))

    async def search(self, requests: Sequence[SearchRequest]) -> list[list[Neighbour]]:
        seen = max(request.seen_seq for request in requests)
        if 0 < seen - self.shard.seq <= PAGE_CHANGES:  # so that a paraphrase finds what was stored a moment ago
            with suppress(TimeoutError):
                async with asyncio.timeout(CATCH_UP_SECONDS):
                    await self._advance(seen)
        return [self.shard.search(request) for request in requests]

    async def follow(self) -> bool:
        async with self._changing:  # or a search could move the shard past the head that was read
            head = await self._feed.database.quick(self._feed.head)
            self._newest_seq = head.seq
            can_follow = _can_follow(self.shard, head)
        if can_follow:
            await self._advance(head.seq)
        else:
            self.shard, self._saved_seq = await asyncio.to_thread(self._load, None), None
        return self.shard.seq < head.seq

    async def tidy(self) -> None:
        shard = self.shard
        for scope in [scope for scope, index in shard.indexed.items() if index.needs_rebuild]:
            await self._rebuild(shard, scope)
        for index in shard.indexed.values() if self._on_gpu else ():
            index.copy_to_gpu()
        if self._snapshot_is_due():
            async with self._changing:
                await asyncio.to_thread(self._snapshots.save, self.shard)
                self._saved_seq, self._saved_at = self.shard.seq, time.monotonic()

    def status(self) -> dict[str, int]:
        indexes = self.shard.indexed.values()
        return {
            "seq": self.shard.seq,
            "lag": max(0, self._newest_seq - self.shard.seq),
            "scopes": len(self.shard.tiny) + len(indexes),
            "approximate_scopes": sum(bool(index.trained_at) for index in indexes),
            "awaiting_rebuild": sum(index.needs_rebuild for index in indexes),
            "tombstones": sum(len(index.tombstones) for index in indexes),
            "snapshot_seq": self._saved_seq or 0,
        }

    def _load(self, snapshot: Shard | None) -> Shard:
        head = self._feed.head()
        if snapshot and _can_follow(snapshot, head):
            shard, removed_after, self._saved_seq = snapshot, 0, snapshot.seq
        else:
            shard, removed_after = Shard(head.store_id), head.seq  # what was removed before now is never read
        while shard.seq < head.seq:
            shard.apply(self._feed.changes(shard.seq, head.seq, removed_after))
        return shard

    async def _advance(self, until: int) -> None:
        async with self._changing:
            shard = self.shard
            if shard.seq < until:
                run = self._feed.database.quick if until - shard.seq <= FEW_CHANGES else asyncio.to_thread
                shard.apply(await run(self._feed.changes, shard.seq, until))

    async def _rebuild(self, shard: Shard, scope: bytes) -> None:
        """Builds the scope anew beside the old index, which answers until the new one has caught up."""
        old, fresh = shard.indexed[scope], Shard(shard.store_id)
        fresh.seq, expected = shard.seq, old.live

        def build() -> None:
            urgent = (
                not old.trained_at and expected > EXACT_UP_TO
            )  # an exact index that is too large slows every search
            with ThreadPoolExecutor(1, initializer=_set_up_worker, initargs=(self._threads, urgent)) as worker:
                read = partial(self._feed.whole_scope, scope, fresh.seq)
                fresh.indexed[scope] = FaissScope.build(old.index.d, expected, read, worker)
            catch_up()

        def catch_up() -> None:
            while fresh.seq < (until := shard.seq):
                fresh.apply(self._feed.changes(fresh.seq, until).of_scope(scope))

        await asyncio.to_thread(build)
        async with self._changing:
            await asyncio.to_thread(catch_up)
            shard.indexed[scope] = fresh.indexed[scope]
            if not fresh.indexed[scope].index.ntotal:
                del shard.indexed[scope]
        if fresh.indexed[scope].trained_at:
            self._saved_seq = None

    def _snapshot_is_due(self) -> bool:
        if self._saved_seq is None:
            return self.shard.seq > 0
        behind = self.shard.seq - self._saved_seq
        waited = time.monotonic() - self._saved_at >= SNAPSHOT_SECONDS + self.shard.size() / 1000
        # A snapshot is of use only while the store still logs every removal made since.
        return behind > LOGGED_CHANGES / 2 or (behind > 0 and waited)


def _set_up_worker(threads: int, urgent: bool) -> None:
    faiss.omp_set_num_threads(threads)
    if sys.platform == "linux" and not urgent:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))  # this thread alone, so requests come first


def _can_follow(shard: Shard, head: Head) -> bool:
    return shard.store_id == head.store_id and head.pruned_seq <= shard.seq <= head.seq
