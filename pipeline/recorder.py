"""Stores a new answer."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from pipeline.deadlines import Deadlines
from pipeline.directives import Directives
from pipeline.entries import PENDING, Entry, NewEntry
from pipeline.errors import StageError
from pipeline.keys import Query
from pipeline.matching import Matcher
from pipeline.policy import Policy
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
    output_tokens: int = 0
    upstream_seconds: float = 0.0


class Embedding(NamedTuple):
    embedder: str
    vector: bytes | None = None


class Recorder:
    def __init__(self, writer: Writer, embed: Embed, matcher: Matcher, deadlines: Deadlines, policy: Policy) -> None:
        self.ttl_seconds = policy.ttl_seconds
        self._most_answers = policy.post_processor.max_answers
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
        new = self._entry(query, asked, answer)
        if new.embedder is not None and (
            embedding.done() or (await asyncio.wait([embedding], timeout=VECTOR_WAIT_SECONDS))[0]
        ):
            new.embedder, new.vector = embedding.result()

        def put(changes: Transaction) -> int:
            along_with(changes)
            return changes.put([new])[0]

        return Entry(await self._write(put), *(getattr(new, name) for name in Entry._fields[1:]))

    async def save_many(self, answers: Sequence[tuple[Query, Answer]], asked: Directives) -> None:
        new = [self._entry(query, asked, answer) for query, answer in answers]
        await self._write(lambda changes: changes.put(new))

    async def extend(self, entry_id: int, answer: Answer) -> None:
        if not answer.exact_only:  # a tool call must not reach the entry's rewordings
            await self._write(lambda changes: changes.add_answer(entry_id, answer.content, self._most_answers))

    def _entry(self, query: Query, asked: Directives, answer: Answer) -> NewEntry:
        now = time.time()
        return NewEntry(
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
            output_tokens=answer.output_tokens,
            upstream_seconds=answer.upstream_seconds,
            embedder=None if answer.exact_only or query.exact_only else PENDING,
        )
