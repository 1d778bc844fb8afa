"""Store format 1."""

import uuid

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, String

from pipeline.store.column_types import DIGEST, LABEL, LARGE_BYTES, LARGE_TEXT, SERIAL

revision = "1"
down_revision = None


def upgrade() -> None:
    state = op.create_table(
        "state",
        Column("store_id", String(32), primary_key=True),
        Column("last_id", BigInteger, nullable=False),
        Column("seq", BigInteger, nullable=False),
        Column("pruned_seq", BigInteger, nullable=False),
        Column("entries", BigInteger, nullable=False),
        Column("bytes", BigInteger, nullable=False),
        Column("warmed_entries", BigInteger, nullable=False),
        Column("warmed_bytes", BigInteger, nullable=False),
        Column("aliases", BigInteger, nullable=False),
        Column("last_match", BigInteger, nullable=False),
        Column("response_bytes", BigInteger, nullable=False),
    )
    op.create_table(
        "entries",
        Column("id", SERIAL, primary_key=True, autoincrement=False),
        Column("key", DIGEST, nullable=False),
        Column("scope", DIGEST, nullable=False),
        Column("tenant", LABEL),
        Column("namespace", LABEL, nullable=False),
        Column("model", LARGE_TEXT),
        Column("format", String(16), nullable=False),
        Column("warmed", Boolean, nullable=False),
        Column("embedder", String(32)),
        Column("created_at", Double, nullable=False),
        Column("expires_at", Double),
        Column("used_at", Double, nullable=False),
        Column("hits", BigInteger, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("tokens", BigInteger, nullable=False),
        Column("output_tokens", BigInteger, nullable=False),
        Column("upstream_seconds", Double, nullable=False),
        Column("question", LARGE_TEXT, nullable=False),
        Column("answer", LARGE_BYTES, nullable=False),
        Index("entries_by_key", "key", unique=True),
        Index("entries_by_embedder", "embedder"),
        Index("entries_by_expiry", "expires_at"),
        Index("entries_for_fifo", "warmed", "id"),
        Index("entries_for_lru", "warmed", "used_at"),
        Index("entries_for_lfu", "warmed", "hits", "used_at"),
    )
    op.create_table(
        "vectors",
        Column("seq", SERIAL, primary_key=True, autoincrement=False),
        Column("entry_id", BigInteger, nullable=False),
        Column("scope", DIGEST, nullable=False),
        Column("embedder", String(32), nullable=False),
        Column("vector", LARGE_BYTES, nullable=False),
        Index("vectors_by_entry", "entry_id", unique=True),
        Index("vectors_by_scope", "scope", "seq"),
    )
    op.create_table(
        "removals",
        Column("seq", SERIAL, primary_key=True, autoincrement=False),
        Column("entry_id", BigInteger, nullable=False),
        Column("scope", DIGEST, nullable=False),
        Column("embedder", String(32), nullable=False),
    )
    op.create_table(
        "aliases",
        Column("key", DIGEST, primary_key=True),
        Column("entry_id", BigInteger, nullable=False),
        Column("matcher", String(32), nullable=False),
        Column("pairing", DIGEST, nullable=False),
        Column("similarity", Double, nullable=False),
        Column("same_answer", Double, nullable=False),
        Column("same_intent", Double, nullable=False),
        Column("created_at", Double, nullable=False),
        Index("aliases_by_entry", "entry_id"),
        Index("aliases_by_pairing", "pairing"),
        Index("aliases_by_age", "created_at"),
    )
    op.create_table(
        "tags",
        Column("entry_id", BigInteger, primary_key=True, autoincrement=False),
        Column("tag", LABEL, primary_key=True),
        Index("tags_by_name", "tag"),
    )
    op.create_table(
        "leases",
        Column("key", DIGEST, primary_key=True),
        Column("owner", String(32), nullable=False),
        Column("expires_at", Double, nullable=False),
    )
    op.create_table(
        "overrides",
        Column("name", LABEL, primary_key=True),
        Column("value", Double, nullable=False),
    )
    op.create_table(
        "tallies",
        Column("minute", Integer, primary_key=True, autoincrement=False),
        Column("name", LABEL, primary_key=True),
        Column("value", Double, nullable=False),
    )
    op.create_table(
        "variants",
        Column("entry_id", BigInteger, primary_key=True, autoincrement=False),
        Column("position", Integer, primary_key=True, autoincrement=False),
        Column("answer", LARGE_BYTES, nullable=False),
    )
    op.create_table(
        "rejections",
        Column("pairing", DIGEST, primary_key=True),
    )
    op.create_table(
        "matches",
        Column("id", SERIAL, primary_key=True, autoincrement=False),
        Column("kind", String(8), nullable=False),
        Column("entry_id", BigInteger, nullable=False),
        Column("pairing", DIGEST, nullable=False),
        Column("tenant", LABEL, nullable=False),
        Column("namespace", LABEL, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("expires_at", Double),
        Column("mode", String(8)),
        Column("matcher", String(32)),
        Column("threshold", Double),
        Column("similarity", Double),
        Column("same_answer", Double),
        Column("same_intent", Double),
        Column("correct", Boolean),
        Column("judged_by", String(8)),
        Column("stored", LARGE_TEXT),
        Column("question", LARGE_TEXT),
        Index("matches_by_kind", "kind", "correct", "id"),
        Index("matches_by_entry", "entry_id"),
        Index("matches_by_expiry", "expires_at"),
    )
    op.create_table(
        "responses",
        Column("key", DIGEST, primary_key=True),
        Column("entry_id", BigInteger),
        Column("tenant", LABEL, nullable=False),
        Column("namespace", LABEL, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("history", LARGE_TEXT),
        Index("responses_by_entry", "entry_id"),
        Index("responses_by_age", "created_at"),
    )
    op.bulk_insert(state, [dict.fromkeys(state.c.keys(), 0) | {"store_id": uuid.uuid4().hex}])
