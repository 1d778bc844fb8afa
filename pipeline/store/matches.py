"""Recorded matches, the verdicts on them, and the pairings that may never be served again."""

import time
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Row, delete, func, select, update

from pipeline.entries import Entry
from pipeline.keys import pairing_key
from pipeline.store.database import Database
from pipeline.store.schema import aliases, entries, matches, rejections
from pipeline.store.transaction import Transaction, storable

# Only `audit` rows are a random sample: people choose which of the others get a verdict.
Kind = Literal["recent", "audit", "feedback"]
Judge = Literal["person", "llm", "caller"]
MOST_WAITING: dict[Kind, int] = {"recent": 200, "audit": 5000}
AUDITS_COUNTED = 20_000

_WAITING = matches.c.correct.is_(None) & matches.c.judged_by.is_(None)
_SCORES = matches.c["threshold", "similarity", "same_answer", "same_intent", "correct"]


class Match(NamedTuple):
    kind: Kind
    entry_id: int
    pairing: bytes
    tenant: str
    namespace: str
    stored: str
    question: str
    created_at: float
    expires_at: float
    mode: str | None = None
    matcher: str | None = None
    threshold: float | None = None  # the score that a hit needed at the time
    similarity: float | None = None
    same_answer: float | None = None
    same_intent: float | None = None

    @classmethod
    def of(cls, kind: Kind, entry: Entry, tenant: str, namespace: str, question: str, retention: float) -> "Match":
        """Its prompts last as long as the entry, or for `retention` seconds beside one that never expires."""
        now, pairing = time.time(), pairing_key(tenant, entry.question, question)
        expires_at = entry.expires_at or now + retention
        return cls(kind, entry.id, pairing, tenant, namespace, entry.question, question, now, expires_at)


def record_matches(changes: Transaction, new: Sequence[Match]) -> list[int]:
    """Leaves out those whose entry has gone, so that a purge is never undone."""
    if not new:
        return []
    alive = changes.still_stored({match.entry_id for match in new})
    rows: list[dict[str, Any]] = [
        match._asdict() | {"id": changes.next("last_match"), "question": storable(match.question)}
        for match in new
        if match.entry_id in alive
    ]
    changes.insert(matches, rows)
    return [row["id"] for row in rows]


def give_verdict(changes: Transaction, match_id: int, correct: bool | None, judge: Judge) -> bool:
    """False if there is no such match. A `correct` of None takes it out of the queue with no verdict."""
    run, chosen = changes.connection.execute, matches.c.id == match_id
    if (pairing := run(select(matches.c.pairing).where(chosen)).scalar()) is None:
        return False
    run(update(matches).where(chosen).values(correct=correct, judged_by=judge))
    if correct is False:
        run(delete(rejections).where(rejections.c.pairing == pairing))
        changes.insert(rejections, [{"pairing": pairing}])
        changes.remove_aliases(run(select(aliases.c.key).where(aliases.c.pairing == pairing)).scalars().all())
    return True


def record_feedback(changes: Transaction, match: Match, correct: bool) -> None:
    """It replaces the tenant's earlier feedback on the same pair."""
    same = (matches.c.entry_id == match.entry_id, matches.c.pairing == match.pairing, matches.c.kind == match.kind)
    changes.connection.execute(delete(matches).where(*same))
    for match_id in record_matches(changes, [match]):
        give_verdict(changes, match_id, correct, "caller")


def prune_matches(changes: Transaction) -> None:
    run, expired = changes.connection.execute, matches.c.expires_at <= time.time()
    if run(select(matches.c.id).where(expired).limit(1)).first():
        changes.forget_prompts(expired)
    for kind, most in MOST_WAITING.items():
        unjudged = (matches.c.kind == kind, matches.c.correct.is_(None))
        newest_first = select(matches.c.id).where(*unjudged).order_by(matches.c.id.desc())
        if last_dropped := run(newest_first.offset(most).limit(1)).scalar():
            run(delete(matches).where(*unjudged, matches.c.id <= last_dropped))


def list_matches(database: Database, kind: Kind, limit: int) -> list[dict[str, Any]]:
    """The newest that still have their prompts, with the entry's answer. For `audit`, the review queue."""
    query = select(matches, entries.c.answer, entries.c.format).join(entries, entries.c.id == matches.c.entry_id)
    query = query.where(matches.c.kind == kind, _WAITING if kind == "audit" else matches.c.question.is_not(None))
    with database.reading() as connection:
        return [row._asdict() for row in connection.execute(query.order_by(matches.c.id.desc()).limit(limit))]


def count_waiting(database: Database) -> int:
    with database.reading() as connection:
        return connection.scalar(select(func.count()).where(matches.c.kind == "audit", _WAITING)) or 0


def audit_scores(database: Database, matcher: str, mode: str) -> Sequence[Row[Any]]:
    """The newest of the random sample, judged or not, that these models served in this mode."""
    query = select(*_SCORES).where(matches.c.kind == "audit", matches.c.matcher == matcher, matches.c.mode == mode)
    with database.reading() as connection:
        return connection.execute(query.order_by(matches.c.id.desc()).limit(AUDITS_COUNTED)).all()


def labelled_pairs(database: Database, conditions: Sequence[ColumnElement[bool]]) -> list[dict[str, Any]]:
    columns = (matches.c.stored.label("a"), matches.c.question.label("b"), matches.c.correct.label("same"))
    query = select(*columns, matches.c.kind).where(matches.c.correct.is_not(None), matches.c.question.is_not(None))
    with database.reading() as connection:
        return [row._asdict() for row in connection.execute(query.where(*conditions).order_by(matches.c.id))]
