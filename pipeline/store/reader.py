"""The reads on the path of a request."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, func, select

from pipeline.entries import Alias, Entry, Verdict
from pipeline.store.database import Database
from pipeline.store.schema import aliases, entries, rejections, responses, variants, vectors
from pipeline.store.transaction import pages

# Each number of values is a query to compile, so larger numbers are rounded up and the rest filled with NULL.
EXACT_SLOTS = 16
MOST_SLOTS = 256
SLOT_NAMES = [f"v{slot}" for slot in range(MOST_SLOTS)]
ENTRY = select(*(entries.c[name] for name in Entry._fields))
Prepared = Callable[[Mapping[str, object]], list[tuple[Any, ...]]]


def _slots(count: int) -> list[ColumnElement[Any]]:
    return [bindparam(name, None) for name in SLOT_NAMES[:count]]


def _by_key(count: int) -> Select[Any]:
    return ENTRY.where(entries.c.key.in_(_slots(count)))


def _by_id(count: int) -> Select[Any]:
    return ENTRY.where(entries.c.id.in_(_slots(count)))


def _by_alias(count: int) -> Select[Any]:
    scores = (aliases.c[name] for name in Verdict._fields)
    joined = ENTRY.add_columns(*aliases.c["matcher", "pairing"], *scores).join(
        aliases, aliases.c.entry_id == entries.c.id
    )
    return joined.where(aliases.c.key.in_(_slots(count)))


def _newest_vectors(count: int) -> Select[Any]:
    return select(
        *(select(func.max(vectors.c.seq)).where(vectors.c.scope == slot).scalar_subquery() for slot in _slots(count))
    )


def _rejections(count: int) -> Select[Any]:
    return select(rejections).where(rejections.c.pairing.in_(_slots(count)))


def _other_answers(count: int) -> Select[Any]:
    return select(variants.c.answer).where(variants.c.entry_id.in_(_slots(count))).order_by(variants.c.position)


def _responses(count: int) -> Select[Any]:
    return select(responses.c.key, responses.c.created_at).where(responses.c.key.in_(_slots(count)))


def _history(count: int) -> Select[Any]:
    return select(responses.c.history).where(responses.c.key.in_(_slots(count)))


class Reader:
    def __init__(self, database: Database) -> None:
        self.can_wait = not database.file
        self._database = database
        self._prepared: Callable[..., Prepared] = cache(lambda query, count: database.prepare(query(count)))

    async def by_key(self, keys: Sequence[bytes]) -> list[Entry]:
        return [Entry(*row) for row in await self._rows(_by_key, keys)]

    async def by_id(self, ids: Sequence[int]) -> list[Entry]:
        return [Entry(*row) for row in await self._rows(_by_id, ids)]

    async def by_alias(self, key: bytes) -> tuple[Entry, Alias] | None:
        for *columns, matcher, pairing, similarity, same_answer, same_intent in await self._rows(_by_alias, [key]):
            entry = Entry(*columns)
            return entry, Alias(key, entry.id, matcher, pairing, Verdict(similarity, same_answer, same_intent))
        return None

    async def searchable(self, scopes: Sequence[bytes]) -> dict[bytes, int]:
        """Those of `scopes` that hold a vector, in the same order, each with its newest sequence number."""
        (newest,) = await self._rows(_newest_vectors, scopes)
        return {scope: seq for scope, seq in zip(scopes, newest, strict=True) if seq}

    async def is_rejected(self, pairing: bytes) -> bool:
        return bool(await self._rows(_rejections, [pairing]))

    async def other_answers(self, entry_id: int) -> list[bytes]:
        return [answer for (answer,) in await self._rows(_other_answers, [entry_id])]

    async def response_times(self, keys: Sequence[bytes]) -> dict[bytes, float]:
        """When each of these responses was recorded, if it was."""
        return dict(await self._rows(_responses, keys))

    async def history(self, key: bytes) -> str | None:
        return next((history for (history,) in await self._rows(_history, [key])), None)

    async def _rows(self, query: Callable[[int], Select[Any]], values: Sequence[object]) -> list[tuple[Any, ...]]:
        if (count := len(values)) > MOST_SLOTS:
            return [row for page in pages(values, MOST_SLOTS) for row in await self._rows(query, page)]
        if not count:
            return []
        slots = count if count <= EXACT_SLOTS else 1 << (count - 1).bit_length()
        return await self._database.quick(self._prepared(query, slots), dict(zip(SLOT_NAMES, values, strict=False)))
