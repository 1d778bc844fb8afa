"""A caller's verdict on a hit."""

import time

from pipeline.entries import Entry
from pipeline.errors import RequestError
from pipeline.guards.language import MAX_CHARACTERS
from pipeline.store.matches import Match, record_feedback
from pipeline.store.schema import entries
from pipeline.store.transaction import Transaction


def take_feedback(
    changes: Transaction, tenant: str, entry_id: int, question: str, correct: bool, retention: float
) -> RequestError | None:
    """Gives its refusal as a value, since an error would undo the other writes that share the transaction."""
    now = time.time()
    entry = changes.connection.execute(entries.select().where(entries.c.id == entry_id)).first()
    if entry is None or entry.tenant not in (tenant, None) or (entry.expires_at or now) < now:
        return RequestError("There is no such entry that this caller can be served.", 404, "not_found", "entry")
    if question != entry.question and len(question) > MAX_CHARACTERS:
        message = f"A question of over {MAX_CHARACTERS:,} characters only matches itself, and this is not the entry's."
        return RequestError(message, param="question")
    stored = Entry(*(getattr(entry, name) for name in Entry._fields))
    record_feedback(changes, Match.of("feedback", stored, tenant, entry.namespace, question, retention), correct)
    if not correct and not entry.warmed and question == entry.question:  # wrong for its very own question
        changes.remove([entry_id])
    return None
