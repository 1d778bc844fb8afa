"""A gateway's background chores."""

import asyncio

from pipeline.keys import digest
from pipeline.lease_keeper import LeaseKeeper
from pipeline.live_settings import apply_thresholds, stored_name
from pipeline.matching import Matcher
from pipeline.oversight.auditor import Auditor
from pipeline.policy import Policy
from pipeline.recorder import Recorder
from pipeline.stages import Embed
from pipeline.store import capacity
from pipeline.store.counters import read_overrides
from pipeline.store.database import Database
from pipeline.store.leases import LEASE_SECONDS
from pipeline.store.management import Management
from pipeline.store.transaction import Transaction
from pipeline.store.writer import Writer
from pipeline.tasks import detach, repeat

AUDIT_SECONDS = 5
BACKFILL_LEASE = digest("backfill")
BACKFILL_PAGE = 64  # small, so that a request's own question never waits long behind it


class Upkeep:
    def __init__(
        self,
        database: Database,
        writer: Writer,
        leases: LeaseKeeper,
        recorder: Recorder,
        matcher: Matcher,
        embed: Embed,
        policy: Policy,
        auditor: Auditor | None,
    ) -> None:
        self._database = database
        self._writer = writer
        self._leases = leases
        self._recorder = recorder
        self._matcher = matcher
        self._embed = embed
        self._policy = policy
        self._auditor = auditor
        self.max_wrong = policy.audit.max_wrong

    def start(self) -> None:
        for name, chore, seconds in (
            ("Saving counters", self._writer.flush, 0.5),
            ("Reading live settings", self.read_settings, 0.5),
            ("Renewing leases", self._leases.renew, LEASE_SECONDS / 3),
            ("Sweeping the store", self.sweep, 2.0),
            ("Embedding stored questions", self.backfill, 1.0),
        ):
            detach(repeat(name, chore, seconds))
        if self._auditor:
            detach(repeat("Auditing hits", self._auditor.audit, AUDIT_SECONDS))

    async def read_settings(self) -> None:
        overrides = await self._database.quick(read_overrides, self._database)
        apply_thresholds(self._matcher, overrides)
        self._recorder.ttl_seconds = overrides.get(stored_name("ttl_seconds", self._matcher), self._policy.ttl_seconds)
        self.max_wrong = overrides.get(stored_name("max_wrong", self._matcher), self._policy.audit.max_wrong)

    async def sweep(self) -> bool:
        """Each write also evicts a page, so this works off any excess, as after a restart with lower limits."""

        def sweep(changes: Transaction) -> bool:
            expired = 0 if self._policy.replay else capacity.remove_expired(changes)
            capacity.prune(changes, self._writer.capacity)
            return expired > 0 or capacity.is_over(changes, self._writer.capacity)

        return await self._writer.write(sweep)

    async def backfill(self) -> bool:
        """Embeds what was stored while the embedder was down, or by another embedder."""
        embedder = self._matcher.embedder
        questions = await asyncio.to_thread(Management(self._database).unembedded, embedder, BACKFILL_PAGE)
        if not questions or not await self._leases.acquire(BACKFILL_LEASE):
            return False
        try:
            readable = {id_: text for id_, text in questions.items() if not self._matcher.unreadable(text)}
            made = dict(zip(readable, await asyncio.gather(*map(self._embed, readable.values())), strict=True))
            await self._writer.write(lambda changes: changes.set_vectors(embedder, dict.fromkeys(questions) | made))
        finally:
            await self._leases.release(BACKFILL_LEASE)
        return True
