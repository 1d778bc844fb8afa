"""The leases that one gateway holds."""

import uuid
from contextlib import suppress

from pipeline.deadlines import Deadlines
from pipeline.errors import StageError
from pipeline.store import leases
from pipeline.store.transaction import Transaction
from pipeline.store.writer import Writer


class LeaseKeeper:
    def __init__(self, writer: Writer, deadlines: Deadlines) -> None:
        self._write = deadlines.watch("store", writer.write)
        self._owner = uuid.uuid4().hex
        self._held: set[bytes] = set()

    async def acquire(self, key: bytes) -> bool:
        """False if another gateway holds it. Without the store, each gateway goes ahead by itself."""
        try:
            acquired = await self._write(lambda changes: leases.acquire(changes, key, self._owner))
        except StageError:
            return True
        if acquired:
            self._held.add(key)
        return acquired

    def release_in(self, changes: Transaction, key: bytes) -> None:
        self._held.discard(key)
        leases.release(changes, key, self._owner)

    async def release(self, key: bytes) -> None:
        if key in self._held:
            self._held.discard(key)
            with suppress(StageError):
                await self._write(lambda changes: leases.release(changes, key, self._owner))

    async def renew(self) -> None:
        if self._held:
            await self._write(lambda changes: [leases.acquire(changes, key, self._owner) for key in list(self._held)])
