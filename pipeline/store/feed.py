"""One shard's view of the store's changes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Select, Table, bindparam, select

from pipeline.store.database import Database
from pipeline.store.schema import removals, state, vectors

PAGE_CHANGES = 2000
POLL_SECONDS = 0.1


class Head(NamedTuple):
    store_id: str
    seq: int
    pruned_seq: int


class Addition(NamedTuple):
    entry_id: int
    scope: bytes
    vector: bytes


class Changes(NamedTuple):
    """Removals come first: an addition is a vector that was still stored when it was read."""

    removed: list[tuple[int, bytes]]
    added: list[Addition]
    seq: int

    def of_scope(self, scope: bytes) -> "Changes":
        removed = [removal for removal in self.removed if removal[1] == scope]
        return Changes(removed, [addition for addition in self.added if addition.scope == scope], self.seq)


class Feed:
    def __init__(self, database: Database, embedder: str, shard: int, shards: int) -> None:
        self.database = database
        self.name = f"{embedder}-{shard}-of-{shards}"

        def mine(table: Table, *columns: str) -> Select[Any]:
            return (
                select(*table.c[columns])
                .where(table.c.seq > bindparam("after", 0), table.c.seq <= bindparam("until", 0))
                .where(table.c.embedder == embedder, table.c.entry_id % shards == shard)
                .order_by(table.c.seq)
            )

        additions = mine(vectors, "seq", *Addition._fields).limit(PAGE_CHANGES)
        self._head = database.prepare(select(*state.c[Head._fields]))
        self._removed = database.prepare(mine(removals, "entry_id", "scope"))
        self._added = database.prepare(additions)
        self._added_to_scope = database.prepare(additions.where(vectors.c.scope == bindparam("scope", b"")))

    def head(self) -> Head:
        return Head(*self._head({})[0])

    def changes(self, after: int, until: int, removed_after: int = 0) -> Changes:
        """The next page of changes, which may end before `until`."""
        rows = self._added({"after": after, "until": until})
        seq = rows[-1][0] if len(rows) == PAGE_CHANGES else until
        removed = self._removed({"after": max(after, removed_after), "until": seq})
        return Changes(removed, [Addition(*row[1:]) for row in rows], seq)

    def whole_scope(self, scope: bytes, until: int) -> Iterator[list[Addition]]:
        after = 0
        while rows := self._added_to_scope({"after": after, "until": until, "scope": scope}):
            yield [Addition(*row[1:]) for row in rows]
            after = rows[-1][0]
