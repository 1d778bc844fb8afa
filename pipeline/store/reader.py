"""The reads on the path of a request."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, func, select

from pipeline.entries import Alias, Entry, Verdict
from pipeline.store.database import Database
from pipeline.store.schema import aliases, entries, vectors

ENTRY = select(*(entries.c[name] for name in Entry._fields))
Prepared = Callable[[Mapping[str, object]], list[tuple[Any, ...]]]


def _slots(count: int) -> list[ColumnElement[Any]]:
    return [bindparam(f"v{slot}", None) for slot in range(count)]


def _by_key(count: int) -> Select[Any]:
    return ENTRY.where(entries.c.key.in_(_slots(count)))


def _by_id(count: int) -> Select[Any]:
    return ENTRY.where(entries.c.id.in_(_slots(count)))


def _by_alias(count: int) -> Select[Any]:
    scores = (aliases.c[name] for name in Verdict._fields)
    joined = ENTRY.add_columns(aliases.c.matcher, *scores).join(aliases, aliases.c.entry_id == entries.c.id)
    return joined.where(aliases.c.key.in_(_slots(count)))


def _newest_vectors(count: int) -> Select[Any]:
    return select(
        *(select(func.max(vectors.c.seq)).where(vectors.c.scope == slot).scalar_subquery() for slot in _slots(count))
    )


class Reader:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._prepared: Callable[..., Prepared] = cache(lambda query, count: database.prepare(query(count)))

    async def by_key(self, keys: Sequence[bytes]) -> list[Entry]:
        return [Entry(*row) for row in await self._rows(_by_key, keys)]

    async def by_id(self, ids: Sequence[int]) -> list[Entry]:
        return [Entry(*row) for row in await self._rows(_by_id, ids)]

    async def by_alias(self, key: bytes) -> tuple[Entry, Alias] | None:
        for *columns, matcher, similarity, same_answer, same_intent in await self._rows(_by_alias, [key]):
            entry = Entry(*columns)
            return entry, Alias(key, entry.id, matcher, Verdict(similarity, same_answer, same_intent))
        return None

    async def searchable(self, scopes: Sequence[bytes]) -> dict[bytes, int]:
        """Those of `scopes` that hold a vector, in the same order, each with its newest sequence number."""
        (newest,) = await self._rows(_newest_vectors, scopes)
        return {scope: seq for scope, seq in zip(scopes, newest, strict=True) if seq}

    async def _rows(self, query: Callable[[int], Select[Any]], values: Sequence[object]) -> list[tuple[Any, ...]]:
        if not values:
            return []
        bound = {f"v{slot}": value for slot, value in enumerate(values)}
        return await self._database.quick(self._prepared(query, len(values)), bound)
