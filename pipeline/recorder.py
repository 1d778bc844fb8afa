"""Stores a new answer."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from pipeline.deadlines import Deadlines
from pipeline.directives import Directives
from pipeline.entries import PENDING, Entry, NewEntry
from pipeline.errors import StageError
from pipeline.keys import Query
from pipeline.matching import Matcher
from pipeline.stages import Embed
from pipeline.store.transaction import Transaction
from pipeline.store.writer import Writer
from pipeline.tasks import detach

VECTOR_WAIT_SECONDS = 0.25  # after this the entry is stored without one, and upkeep embeds it later


class Answer(NamedTuple):
    content: bytes
    format: str
    exact_only: bool = False
    tokens: int = 0
    upstream_seconds: float = 0.0


class Embedding(NamedTuple):
    embedder: str
    vector: bytes | None = None


class Recorder:
    def __init__(
        self, writer: Writer, embed: Embed, matcher: Matcher, deadlines: Deadlines, ttl_seconds: float
    ) -> None:
        self.ttl_seconds = ttl_seconds
        self._write = deadlines.watch("store", writer.write)
        self._embed = embed
        self._matcher = matcher

    def start_embedding(self, question: str, known: bytes | None = None) -> asyncio.Task[Embedding]:
        """Runs beside the LLM call, so that the answer can be found by meaning as soon as it is stored."""

        async def embed() -> Embedding:
            with suppress(StageError):
                readable = known or not self._matcher.unreadable(question)
                return Embedding(self._matcher.embedder, known or await self._embed(question) if readable else None)
            return Embedding(PENDING)

        return detach(embed())

    async def save(
        self,
        query: Query,
        asked: Directives,
        answer: Answer,
        embedding: asyncio.Task[Embedding],
        along_with: Callable[[Transaction], object] = lambda _: None,
    ) -> Entry:
        """Returns once the entry is committed. Raises StageError if it is not."""
        now = time.time()
        new = NewEntry(
            query.key,
            query.scope,
            query.question,
            answer.content,
            answer.format,
            query.tenant,
            query.namespace,
            query.model,
            created_at=now,
            expires_at=now + (asked.ttl or self.ttl_seconds),
            tags=asked.tags,
            tokens=answer.tokens,
            upstream_seconds=answer.upstream_seconds,
        )
        if answer.exact_only or query.exact_only:
            new.embedder = None
        elif embedding.done() or (await asyncio.wait([embedding], timeout=VECTOR_WAIT_SECONDS))[0]:
            new.embedder, new.vector = embedding.result()

        def put(changes: Transaction) -> int:
            along_with(changes)
            return changes.put([new])[0]

        return Entry(await self._write(put), *(getattr(new, name) for name in Entry._fields[1:]))
