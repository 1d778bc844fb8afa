"""Finding, listing and deleting entries for an operator."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Column, ColumnElement, func, select

from pipeline.entries import unpack_vectors
from pipeline.errors import RequestError
from pipeline.store.database import Database
from pipeline.store.responses import forget_responses
from pipeline.store.schema import entries, matches, responses, tags, variants, vectors
from pipeline.store.transaction import PARAMETERS_PER_QUERY, pages, transaction

LARGEST_ID = 2**63 - 1
SCAN_ROWS = 5000
TURN_SECONDS = 0.005
NO_NUL = r"^[^\x00]*$"


class Selection(BaseModel):
    """All given conditions must hold. An unknown one is an error, or a typo would widen a delete."""

    model_config = ConfigDict(extra="forbid")

    id: int | None = Field(None, ge=0, le=LARGEST_ID)
    tag: str | None = Field(None, pattern=NO_NUL)
    namespace: str | None = Field(None, pattern=NO_NUL)
    tenant: str | None = Field(None, pattern=NO_NUL)
    warmed: bool | None = None
    older_than: float | None = Field(None, ge=0, allow_inf_nan=False, description="Seconds")
    contains: str | None = Field(None, min_length=1, pattern=NO_NUL, description="Text in the question")
    similar_to: str | None = Field(None, min_length=1, description="A question, matched by meaning")
    min_similarity: float = Field(0.8, gt=0, le=1)

    def conditions(self) -> list[ColumnElement[bool]]:
        equal = {name: getattr(self, name) for name in ("id", "namespace", "tenant", "warmed")}
        found = [entries.c[name] == value for name, value in equal.items() if value is not None]
        if self.tag is not None:
            found.append(entries.c.id.in_(select(tags.c.entry_id).where(tags.c.tag == self.tag)))
        if self.older_than is not None:
            found.append(entries.c.created_at <= time.time() - self.older_than)
        if self.contains is not None:
            found.append(entries.c.question.icontains(self.contains, autoescape=True))
        return found

    def of_records(self, text: Column[Any]) -> list[ColumnElement[bool]] | None:
        """The same conditions on the table of a recorded prompt, or None if one makes sense only for entries."""
        if self.warmed or any(value is not None for value in (self.id, self.tag, self.similar_to)):
            return None
        columns, equal = text.table.c, {"namespace": self.namespace, "tenant": self.tenant}
        found = [columns[name] == value for name, value in equal.items() if value is not None]
        if self.older_than is not None:
            found.append(columns.created_at <= time.time() - self.older_than)
        if self.contains is not None:
            found.append(text.icontains(self.contains, autoescape=True))
        return found


class Management:
    def __init__(self, database: Database) -> None:
        self._database = database

    def ids(self, selection: Selection, like: tuple[str, bytes] | None, before: int = LARGEST_ID) -> Iterator[int]:
        """Newest first. `like` is the embedder's fingerprint and its vector for `similar_to`."""
        query = select(entries.c.id).where(*selection.conditions()).order_by(entries.c.id.desc())
        if like:
            query = query.add_columns(vectors.c.vector).join(vectors, vectors.c.entry_id == entries.c.id)
            query = query.where(vectors.c.embedder == like[0])
        size = PARAMETERS_PER_QUERY
        while rows := self._all(query.where(entries.c.id < before).limit(size)):
            before, size = rows[-1].id, SCAN_ROWS
            if like:
                similarities = unpack_vectors([row.vector for row in rows]) @ unpack_vectors([like[1]])[0]
                rows = [row for row, near in zip(rows, similarities >= selection.min_similarity, strict=True) if near]
            yield from (row.id for row in rows)

    def rows(self, ids: Sequence[int]) -> list[dict[str, Any]]:
        """Whole entries with their tags and other answers, in the order of `ids`."""
        found: dict[int, dict[str, Any]] = {}
        for page in pages(ids):
            for row in self._all(select(entries).where(entries.c.id.in_(page))):
                found[row.id] = row._asdict() | {"tags": [], "other_answers": []}
            for name, column in (("tags", tags.c.tag), ("other_answers", variants.c.answer)):
                table = column.table
                query = select(table.c.entry_id, column).where(table.c.entry_id.in_(page)).order_by(*table.primary_key)
                for entry_id, value in self._all(query):
                    found.get(entry_id, {name: []})[name].append(value)
        return [found[entry_id] for entry_id in ids if entry_id in found]

    def purge(self, selection: Selection, like: tuple[str, bytes] | None, everything: bool, dry_run: bool) -> int:
        if not (everything or like or selection.conditions()):
            raise RequestError("Give at least one condition, or `all` to delete every entry.")
        ids = list(self.ids(selection, like))
        if dry_run:
            return len(ids)
        deleted = 0
        for page in pages(ids):
            with transaction(self._database) as changes:
                deleted += changes.remove(page)
                forget_responses(changes, responses.c.entry_id.in_(page))
            time.sleep(TURN_SECONDS)  # SQLite has no queue: a writer that never pauses starves the gateways
        self._purge_records(selection)
        return deleted

    def awaiting_embedding(self, embedder: str | None) -> int:
        waiting = awaiting_vector(embedder) if embedder else entries.c.embedder == ""
        return int(self._all(select(func.count()).where(waiting))[0][0])

    def tenants(self) -> list[str]:
        return [row.tenant for row in self._all(select(entries.c.tenant).distinct().order_by("tenant")) if row.tenant]

    def unembedded(self, embedder: str, limit: int) -> dict[int, str]:
        query = select(entries.c.id, entries.c.question).where(awaiting_vector(embedder)).limit(limit)
        return {row.id: row.question for row in self._all(query)}

    def _purge_records(self, selection: Selection) -> None:
        """A tenant's prompts may also be recorded beside entries that stay, such as shared ones."""
        asked, histories = selection.of_records(matches.c.question), selection.of_records(responses.c.history)
        if asked is not None and histories is not None:
            with transaction(self._database) as changes:
                changes.forget_prompts(*asked)
                forget_responses(changes, responses.c.history.is_not(None), *histories)

    def _all(self, query: Any) -> Sequence[Any]:
        with self._database.reading() as connection:
            return connection.execute(query).all()


def awaiting_vector(embedder: str) -> ColumnElement[bool]:
    return (entries.c.embedder < embedder) | (entries.c.embedder > embedder)  # unlike !=, this uses the index
