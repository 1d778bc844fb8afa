"""Warm-up: from rows to entries, leaving out what is bad, repeated or already stored."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from sqlalchemy import bindparam, select

from pipeline.entries import TEXT, NewEntry
from pipeline.errors import ParacacheError
from pipeline.files import exports
from pipeline.files.tables import BadRow, Row, text_cell
from pipeline.keys import entry_key, warm_scope
from pipeline.store.database import Database
from pipeline.store.management import TURN_SECONDS, Management
from pipeline.store.schema import entries
from pipeline.store.transaction import PARAMETERS_PER_QUERY, pages, transaction

WRITE_PAGE = 1000

_IDS = select(entries.c.id).where(entries.c.key.in_(bindparam("keys", expanding=True)))


@dataclass(frozen=True)
class Audience:
    """Which requests the warmed entries answer. None means any."""

    tenant: str | None = None
    namespace: str = ""
    model: str | None = None
    system: str | None = ""
    tags: tuple[str, ...] = ()
    ttl: int | None = None

    @cached_property
    def scope(self) -> bytes:
        return warm_scope(self.tenant, self.namespace, self.model, self.system)

    def entry(self, question: str, answer: str) -> NewEntry:
        now = time.time()
        owner = (self.tenant, self.namespace, self.model)
        key, expires_at = entry_key(self.scope, question), self.ttl and now + self.ttl
        return NewEntry(
            key, self.scope, question, answer.encode(), TEXT, *owner, now, expires_at, self.tags, warmed=True
        )


@dataclass
class Progress:
    rows: int = 0
    stored: int = 0
    unchanged: int = 0
    repeated: int = 0
    bad: int = 0


@dataclass
class Warming:
    database: Database
    audience: Audience
    question_column: str
    answer_column: str | None  # None if answers are to be generated
    max_answer_bytes: int
    on_bad_row: Callable[[BadRow], None]
    tenant_is_needed: bool = False

    def __post_init__(self) -> None:
        self.progress = Progress()

    def pending(self, rows: Iterable[Row | BadRow]) -> Iterator[tuple[str, NewEntry]]:
        """The entries still to store, each with its place. A second run finds none."""
        distinct = self._distinct(rows)
        while page := list(islice(distinct, PARAMETERS_PER_QUERY)):
            with self.database.reading() as connection:
                ids = connection.scalars(_IDS, {"keys": [entry.key for _, entry in page]}).all()
            stored = {row["key"]: row for row in Management(self.database).rows(ids)}
            for place, entry in page:
                if entry.key in stored and _already_holds(stored[entry.key], entry):
                    self.progress.unchanged += 1
                else:
                    yield place, entry

    def store(self, new: Sequence[NewEntry]) -> None:
        for page in pages(new, WRITE_PAGE):
            with transaction(self.database) as changes:
                changes.put(page)
            self.progress.stored += len(page)
            time.sleep(TURN_SECONDS)

    def reject(self, row: BadRow) -> None:
        self.progress.bad += 1
        self.on_bad_row(row)

    def _distinct(self, rows: Iterable[Row | BadRow]) -> Iterator[tuple[str, NewEntry]]:
        with closing(sqlite3.connect("")) as seen:  # a temporary file, so memory stays flat
            seen.execute("CREATE TABLE seen (key BLOB PRIMARY KEY, answer INTEGER, place TEXT) WITHOUT ROWID")
            for row in rows:
                self.progress.rows += 1
                entry = row if isinstance(row, BadRow) else self._entry(row)
                if isinstance(entry, BadRow):
                    self.reject(entry)
                elif seen.execute(
                    "INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", (entry.key, hash(entry.answer), row.place)
                ).rowcount:
                    yield row.place, entry
                else:
                    answer, first = seen.execute("SELECT answer, place FROM seen WHERE key = ?", [entry.key]).fetchone()
                    if answer == hash(entry.answer):
                        self.progress.repeated += 1
                    else:
                        self.reject(BadRow(row.place, f"its question has another answer at {first}, which is kept"))

    def _entry(self, row: Row) -> NewEntry | BadRow:
        try:
            if exports.MARKER in row.cells:
                if self.audience != Audience():
                    raise ParacacheError("An export is restored as it was. Leave out the flags that narrow or widen.")
                return exports.restored(row.cells)
            if self.tenant_is_needed:
                raise ParacacheError(
                    "Tenants are configured, so say who gets these answers: --tenant or --all-tenants."
                )
            question = text_cell(row, self.question_column)
            entry = self.audience.entry(question, text_cell(row, self.answer_column) if self.answer_column else "")
        except ValueError as problem:
            return BadRow(row.place, str(problem))
        if max(len(entry.answer), len(question)) > self.max_answer_bytes:
            return BadRow(row.place, f"it is larger than {self.max_answer_bytes:,} bytes (max_answer_bytes)")
        return entry


def _already_holds(stored: dict[str, Any], entry: NewEntry) -> bool:
    def lifetime(created_at: float, expires_at: float | None) -> int | None:
        return None if expires_at is None else round(expires_at - created_at)

    return (
        entry.answer in (stored["answer"], b"")
        and set(entry.tags) == set(stored["tags"])
        and lifetime(entry.created_at, entry.expires_at) == lifetime(stored["created_at"], stored["expires_at"])
        and (stored["expires_at"] in (None, entry.expires_at) or stored["expires_at"] > time.time())
    )
