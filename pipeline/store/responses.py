"""What is kept so that a call to the Responses API can refer to an earlier one."""

import time
from collections.abc import Sequence

from sqlalchemy import ColumnElement, delete, func, select

from pipeline.store.schema import responses
from pipeline.store.transaction import PARAMETERS_PER_QUERY, Transaction, pages

KEPT_SECONDS = 31 * 24 * 3600  # OpenAI keeps a response for 30 days, and a row in use is renewed daily
ROW_OVERHEAD_BYTES = 200


def put_responses(
    changes: Transaction,
    keys: Sequence[bytes],
    tenant: str,
    namespace: str = "",
    entry_id: int | None = None,
    history: str | None = None,
) -> None:
    size = ROW_OVERHEAD_BYTES + len((history or "").encode())
    row = {"tenant": tenant, "namespace": namespace, "entry_id": entry_id, "history": history, "size": size}
    for page in pages(keys):
        forget_responses(changes, responses.c.key.in_(page))
        changes.insert(responses, [row | {"key": key, "created_at": time.time()} for key in page])
    changes.state["response_bytes"] += size * len(keys)


def forget_responses(changes: Transaction, *conditions: ColumnElement[bool]) -> None:
    if freed := changes.connection.scalar(select(func.sum(responses.c.size)).where(*conditions)):
        changes.connection.execute(delete(responses).where(*conditions))
        changes.state["response_bytes"] -= int(freed)


def prune_responses(changes: Transaction, most_bytes: int) -> None:
    if changes.state["response_bytes"]:
        forget_responses(changes, responses.c.created_at < time.time() - KEPT_SECONDS)
    while changes.state["response_bytes"] > most_bytes:
        oldest = select(responses.c.key, responses.c.size).order_by(responses.c.created_at).limit(PARAMETERS_PER_QUERY)
        excess, victims = changes.state["response_bytes"] - most_bytes, []
        for key, size in changes.connection.execute(oldest).all():
            if excess > 0:
                victims.append(key)
                excess -= size
        if not victims:
            return
        forget_responses(changes, responses.c.key.in_(victims))
