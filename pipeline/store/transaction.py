"""Every change to the store, and the bookkeeping that goes with it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Table, bindparam, delete, insert, select, update

from pipeline.entries import Alias, NewEntry
from pipeline.store.database import Database
from pipeline.store.schema import aliases, entries, matches, rejections, removals, state, tags, variants, vectors

ROW_OVERHEAD_BYTES = 1200  # about a vector, the other columns and the index entries
PARAMETERS_PER_QUERY = 500
Item = TypeVar("Item")

_LOCK = select(state).with_for_update()
_IDS_BY_KEY = select(entries.c.id).where(entries.c.key.in_(bindparam("keys", expanding=True)))
_COUNT_HIT = (
    update(entries)
    .where(entries.c.id == bindparam("entry"))
    .values(hits=entries.c.hits + bindparam("count"), used_at=bindparam("at"))
)


def pages(items: Sequence[Item], size: int = PARAMETERS_PER_QUERY) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


@contextmanager
def transaction(database: Database) -> Iterator["Transaction"]:
    with database.writing() as connection:
        before = connection.execute(_LOCK).one()._asdict()
        changes = Transaction(connection, dict(before))
        yield changes
        if changes.state != before:
            connection.execute(update(state), changes.state)


class Transaction:
    """Holds the store's one write lock, so nothing changes between a read and a write here."""

    def __init__(self, connection: Connection, current: dict[str, Any]) -> None:
        self.connection = connection
        self.state = current

    def put(self, new: Sequence[NewEntry]) -> list[int]:
        """Stores entries in place of any with the same key, and returns their ids. Ids are never used twice."""
        by_key = {entry.key: entry for entry in new}
        for keys in pages(list(by_key)):
            self.remove(self.connection.scalars(_IDS_BY_KEY, {"keys": keys}).all())
        ids = {key: self.next("last_id") for key in by_key}  # consecutive, so that shards fill evenly
        rows = [_entry_row(ids[key], entry) for key, entry in by_key.items()]
        for row in rows:
            self._count(row["warmed"], 1, row["size"])
        self.insert(entries, rows)
        self.insert(tags, [{"entry_id": ids[key], "tag": tag} for key, entry in by_key.items() for tag in entry.tags])
        self.insert(variants, [row for key, entry in by_key.items() for row in _variant_rows(ids[key], entry)])
        self._add_vectors(
            [(ids[key], new.scope, new.embedder, new.vector) for key, new in by_key.items() if new.vector]
        )
        return [ids[entry.key] for entry in new]

    def remove(self, ids: Sequence[int]) -> int:
        removed = 0
        for page in pages(ids):
            chosen = entries.c.id.in_(page)
            for warmed, size in self.connection.execute(select(entries.c.warmed, entries.c.size).where(chosen)):
                self._count(warmed, -1, -size)
                removed += 1
            self._remove_vectors(page)
            self.state["aliases"] -= self.connection.execute(
                delete(aliases).where(aliases.c.entry_id.in_(page))
            ).rowcount
            for table in (tags, variants):
                self.connection.execute(delete(table).where(table.c.entry_id.in_(page)))
            self.forget_prompts(matches.c.entry_id.in_(page))
            self.connection.execute(delete(entries).where(chosen))
        return removed

    def still_stored(self, entry_ids: set[int]) -> set[int]:
        return set(self.connection.scalars(select(entries.c.id).where(entries.c.id.in_(entry_ids))))

    def add_answer(self, entry_id: int, answer: bytes, most_answers: int) -> None:
        """Gives an entry another answer. The first always stays, and the oldest of the others makes room."""
        run, own = self.connection.execute, variants.c.entry_id == entry_id
        if not self.still_stored({entry_id}):
            return
        kept = run(select(variants.c.position, variants.c.answer).where(own).order_by(variants.c.position)).all()
        self.insert(variants, [{"entry_id": entry_id, "position": kept[-1][0] + 1 if kept else 1, "answer": answer}])
        dropped = dict(kept[: max(0, len(kept) + 2 - most_answers)])
        run(delete(variants).where(own, variants.c.position.in_(dropped)))
        growth = len(answer) - sum(map(len, dropped.values()))
        run(update(entries).where(entries.c.id == entry_id).values(size=entries.c.size + growth))
        self._count(False, 0, growth)

    def forget_prompts(self, *conditions: ColumnElement[bool]) -> None:
        """Deletes recorded matches. One with a verdict keeps its scores, which the wrong-hit figures need."""
        self.connection.execute(delete(matches).where(*conditions, matches.c.correct.is_(None)))
        self.connection.execute(update(matches).where(*conditions).values(stored=None, question=None, expires_at=None))

    def set_vectors(self, embedder: str, by_entry: Mapping[int, bytes | None]) -> None:
        """Records what `embedder` made of these entries. None means that it cannot read the question."""
        for page in pages(list(by_entry)):
            stale = entries.c.id.in_(page) & (entries.c.embedder != embedder)
            scopes = dict(self.connection.execute(select(entries.c.id, entries.c.scope).where(stale)).all())
            self._remove_vectors(list(scopes))
            self._add_vectors([(id_, scope, embedder, by_entry[id_]) for id_, scope in scopes.items() if by_entry[id_]])
            self.connection.execute(update(entries).where(stale).values(embedder=embedder))

    def add_aliases(self, new: Sequence[Alias]) -> None:
        now = time.time()
        for page in pages(list({alias.key: alias for alias in new}.values())):
            alive = self.still_stored({alias.entry_id for alias in page})
            reported = select(rejections).where(rejections.c.pairing.in_([alias.pairing for alias in page]))
            rejected = set(self.connection.scalars(reported))  # feedback may have come since the hit
            rows = [
                {**dict(zip(Alias._fields, alias[:-1], strict=False)), **alias.verdict._asdict(), "created_at": now}
                for alias in page
                if alias.entry_id in alive and alias.pairing not in rejected
            ]
            self.remove_aliases([alias.key for alias in page])
            self.insert(aliases, rows)
            self.state["aliases"] += len(rows)

    def remove_aliases(self, keys: Sequence[bytes]) -> None:
        self.state["aliases"] -= self.connection.execute(delete(aliases).where(aliases.c.key.in_(keys))).rowcount

    def count_hits(self, hits: Mapping[int, tuple[int, float]]) -> None:
        if hits:
            self.connection.execute(_COUNT_HIT, [{"entry": id_, "count": n, "at": at} for id_, (n, at) in hits.items()])

    def insert(self, table: Table, rows: Sequence[Mapping[str, object]]) -> None:
        if rows:
            self.connection.execute(insert(table), rows)

    def _add_vectors(self, rows: Sequence[tuple[int, bytes, str | None, bytes | None]]) -> None:
        self.insert(vectors, [dict(zip(vectors.c.keys(), (self.next("seq"), *row), strict=True)) for row in rows])

    def _remove_vectors(self, ids: Sequence[int]) -> None:
        chosen = vectors.c.entry_id.in_(ids)
        found = self.connection.execute(select(vectors.c.entry_id, vectors.c.scope, vectors.c.embedder).where(chosen))
        if rows := [{"seq": self.next("seq"), **row._asdict()} for row in found]:
            self.insert(removals, rows)
            self.connection.execute(delete(vectors).where(chosen))

    def next(self, counter: str) -> int:
        self.state[counter] += 1
        return int(self.state[counter])

    def _count(self, warmed: bool, count: int, size: int) -> None:
        prefix = "warmed_" if warmed else ""
        self.state[prefix + "entries"] += count
        self.state[prefix + "bytes"] += size


def storable(text: str) -> str:
    """PostgreSQL cannot hold NUL in text. The key comes from the original, and U+FFFD is never matched by meaning."""
    return text.replace("\0", "\ufffd")


def _variant_rows(entry_id: int, entry: NewEntry) -> Iterator[dict[str, Any]]:
    for position, answer in enumerate(entry.other_answers, 1):
        yield {"entry_id": entry_id, "position": position, "answer": answer}


def _entry_row(entry_id: int, entry: NewEntry) -> dict[str, Any]:
    return {
        "id": entry_id,
        "key": entry.key,
        "scope": entry.scope,
        "tenant": entry.tenant,
        "namespace": entry.namespace,
        "model": entry.model and storable(entry.model),
        "format": entry.format,
        "warmed": entry.warmed,
        "embedder": entry.embedder,
        "created_at": entry.created_at,
        "expires_at": entry.expires_at,
        "used_at": entry.created_at,
        "hits": entry.hits,
        "size": len(entry.question.encode()) + sum(map(len, (entry.answer, *entry.other_answers))) + ROW_OVERHEAD_BYTES,
        "tokens": entry.tokens,
        "output_tokens": entry.output_tokens,
        "upstream_seconds": entry.upstream_seconds,
        "question": storable(entry.question),
        "answer": entry.answer,
    }
