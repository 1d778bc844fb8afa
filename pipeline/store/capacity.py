"""Keeps the store within its limits."""

import time
from typing import Any, Literal

from pydantic import BaseModel, ByteSize, ConfigDict, Field
from sqlalchemy import Column, delete, false, func, select

from pipeline.store.matches import prune_matches
from pipeline.store.responses import prune_responses
from pipeline.store.schema import aliases, entries, leases, removals, tallies
from pipeline.store.transaction import PARAMETERS_PER_QUERY, Transaction

# The log keeps as many changes as there are entries, within these bounds. A replica further behind reloads.
LEAST_LOGGED_CHANGES = 10_000
LOGGED_CHANGES = 100_000
TALLY_MINUTES = 7 * 24 * 60
RESPONSES_SHARE = 4  # their histories may add a quarter to `max_bytes`
EVICTION_ORDER: dict[str, tuple[Column[Any], ...]] = {
    "lru": (entries.c.used_at,),
    "fifo": (entries.c.id,),
    "lfu": (entries.c.hits, entries.c.used_at),
}


class Capacity(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    max_entries: int = Field(1_000_000, ge=1)
    max_bytes: ByteSize = Field(ByteSize(4 * 2**30), ge=1)
    eviction: Literal["lru", "fifo", "lfu"] = "lru"


def is_over(changes: Transaction, capacity: Capacity) -> bool:
    return bool(changes.state["entries"] > capacity.max_entries or changes.state["bytes"] > capacity.max_bytes)


def evict(changes: Transaction, capacity: Capacity, newest_spared: int) -> int:
    """Removes up to a page of entries that are not warmed. LFU would always pick a newcomer, so ids after
    `newest_spared` go only if nothing else is left."""
    for spared in (entries.c.id + 0 <= newest_spared, entries.c.id > newest_spared):  # "+ 0" keeps the order's index
        excess_entries = changes.state["entries"] - capacity.max_entries
        excess_bytes = changes.state["bytes"] - capacity.max_bytes
        if excess_entries <= 0 and excess_bytes <= 0:
            break
        limit = PARAMETERS_PER_QUERY if excess_bytes > 0 else min(excess_entries, PARAMETERS_PER_QUERY)
        ordinary = select(entries.c.id, entries.c.size).where(entries.c.warmed == false(), spared)
        victims: list[int] = []
        for entry_id, size in changes.connection.execute(
            ordinary.order_by(*EVICTION_ORDER[capacity.eviction]).limit(limit)
        ).all():
            if len(victims) < excess_entries or excess_bytes > 0:
                victims.append(entry_id)
                excess_bytes -= size
        if victims:
            return changes.remove(victims)
    return 0


def remove_expired(changes: Transaction) -> int:
    expired = select(entries.c.id).where(entries.c.expires_at <= time.time()).limit(PARAMETERS_PER_QUERY)
    return changes.remove(changes.connection.scalars(expired).all())


def prune(changes: Transaction, capacity: Capacity) -> None:
    """Bounds the tables that are not bounded by the entries."""
    run = changes.connection.execute
    stored = changes.state["entries"] + changes.state["warmed_entries"]
    oldest_kept = changes.state["seq"] - min(max(stored, LEAST_LOGGED_CHANGES), LOGGED_CHANGES)
    if pruned := run(select(func.max(removals.c.seq)).where(removals.c.seq < oldest_kept)).scalar():
        run(delete(removals).where(removals.c.seq <= pruned))
        changes.state["pruned_seq"] = pruned
    # A warmed entry never leaves, and could gather aliases for ever.
    excess = changes.state["aliases"] - capacity.max_entries - changes.state["warmed_entries"]
    if excess > 0:
        oldest = select(aliases.c.key).order_by(aliases.c.created_at).limit(min(excess, 20 * PARAMETERS_PER_QUERY))
        changes.remove_aliases(run(oldest).scalars().all())
    prune_matches(changes)
    prune_responses(changes, capacity.max_bytes // RESPONSES_SHARE)
    run(delete(leases).where(leases.c.expires_at < time.time()))
    run(delete(tallies).where(tallies.c.minute.between(1, int(time.time() / 60) - TALLY_MINUTES)))
