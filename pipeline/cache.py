"""The hit-or-miss decision."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pipeline.deadlines import Deadlines
from pipeline.directives import Directives
from pipeline.entries import Alias, Entry, Verdict
from pipeline.errors import StageError
from pipeline.keys import Query, entry_key, pairing_key
from pipeline.matching import PRESENT_MOMENT, Judgement, Matcher
from pipeline.policy import Policy
from pipeline.stages import Embed, Search, SearchRequest
from pipeline.store.reader import Reader
from pipeline.store.writer import Writer


class Hit(NamedTuple):
    entry: Entry
    match: Literal["exact", "semantic"] = "exact"
    score: float = 1.0
    verdict: Verdict | None = None


@dataclass(slots=True)
class Miss:
    reason: str
    score: float | None = None
    vector: bytes | None = None  # kept so that storing the answer need not embed again
    bypass: bool = False
    would_be: str | None = None  # in shadow mode, what would have been served
    extends: int | None = None  # the entry that gets the new answer beside its own


class Cache:
    def __init__(
        self,
        reader: Reader,
        writer: Writer,
        embed: Embed,
        search: Search,
        matcher: Matcher,
        deadlines: Deadlines,
        policy: Policy,
    ) -> None:
        self.matcher = matcher
        self._by_key = deadlines.watch("store", reader.by_key, reader.can_wait)
        self._by_alias = deadlines.watch("store", reader.by_alias, reader.can_wait)
        self._by_id = deadlines.watch("store", reader.by_id, reader.can_wait)
        self._searchable = deadlines.watch("store", reader.searchable, reader.can_wait)
        self._is_rejected = deadlines.watch("store", reader.is_rejected, reader.can_wait)
        self._writer = writer
        self._embed = embed
        self._search = search
        self._deadlines = deadlines
        self._top_k = policy.top_k
        self._replays = policy.replay

    async def lookup(self, query: Query, asked: Directives) -> Hit | Miss:
        try:
            return await self._decide(query, asked)
        except Exception as error:
            failure = error if isinstance(error, StageError) else self._deadlines.failed("gateway", error)
            return Miss(f"{failure.stage}-unavailable")

    async def _decide(self, query: Query, asked: Directives) -> Hit | Miss:
        if not asked.read:
            return Miss("no-cache", bypass=True)
        if hit := await self.exact(query, asked):
            return hit
        if reason := self.matcher.unmatchable(query.question):
            return Miss(reason, bypass=reason == PRESENT_MOMENT)
        if asked.mode == "exact" or query.exact_only:
            return Miss("exact-only")
        if hit := await self._by_known_wording(query, asked):
            return hit
        scopes = await self._searchable([query.scope, *query.warm_scopes()])
        if not scopes:
            return Miss("empty-scope")
        vector = await self._embed(query.question)
        if vector is None:
            return Miss("unreadable")
        nearest = None
        for entry, similarity in await self._candidates(query, asked, vector, scopes):
            judgement = await self.matcher.judge(query.question, entry.question, similarity, asked.mode)
            if not judgement.refusal and await self._was_reported(query, entry):
                judgement = judgement._replace(refusal="reported-wrong")
            if not judgement.refusal:
                return self._accept(query, asked, entry, judgement)
            nearest = nearest or Miss(judgement.refusal, judgement.score, vector)
        return nearest or Miss("not-similar", vector=vector)

    async def exact(self, query: Query, asked: Directives) -> Hit | None:
        for entry in await self._by_key([query.key]):
            if self._servable(entry, query, asked):
                return Hit(entry)
        keys = [entry_key(scope, query.question) for scope in query.warm_scopes()]
        warmed = [entry for entry in await self._by_key(keys) if self._servable(entry, query, asked)]
        if not warmed or await self._was_reported(query, warmed[0]):
            return None
        return Hit(min(warmed, key=lambda entry: keys.index(entry.key)))

    async def fresh_entries(self, keys: Sequence[bytes], asked: Directives) -> list[Entry]:
        return [entry for entry in await self._by_key(keys) if self._is_fresh(entry, asked)]

    def _is_fresh(self, entry: Entry, asked: Directives) -> bool:
        if self._replays:
            return True
        now = time.time()
        expired = entry.expires_at is not None and entry.expires_at <= now
        return not expired and (asked.max_age is None or now - entry.created_at <= asked.max_age)

    async def _by_known_wording(self, query: Query, asked: Directives) -> Hit | None:
        if found := await self._by_alias(query.key):
            entry, alias = found
            judgement = self.matcher.weigh(alias.verdict, asked.mode)
            still_holds = alias.matcher == self.matcher.version and not judgement.refusal
            if still_holds and self._servable(entry, query, asked):
                return Hit(entry, "semantic", judgement.score or 0, alias.verdict)
        return None

    async def _candidates(
        self, query: Query, asked: Directives, vector: bytes, scopes: dict[bytes, int]
    ) -> Iterable[tuple[Entry, float]]:
        """The request's own scope first, and the most similar first in each. The index is only a hint."""
        floor = self.matcher.floor(asked.mode)
        found = await self._search(SearchRequest(vector, tuple(scopes), self._top_k, floor, max(scopes.values())))
        similarity = {neighbour.entry_id: neighbour.similarity for neighbour in found}
        stored = [entry for entry in await self._by_id(list(similarity)) if self._servable(entry, query, asked)]
        stored.sort(key=lambda entry: -similarity[entry.id])
        in_scopes = ([entry for entry in stored if entry.scope == scope][: self._top_k] for scope in scopes)
        return [(entry, similarity[entry.id]) for entries in in_scopes for entry in entries]

    async def _was_reported(self, query: Query, entry: Entry) -> bool:
        return await self._is_rejected(pairing_key(query.tenant, entry.question, query.question))

    def _accept(self, query: Query, asked: Directives, entry: Entry, judgement: Judgement) -> Hit:
        if asked.write and judgement.verdict:
            pairing = pairing_key(query.tenant, entry.question, query.question)
            self._writer.add_alias(Alias(query.key, entry.id, self.matcher.version, pairing, judgement.verdict))
        return Hit(entry, "semantic", judgement.score or 0, judgement.verdict)

    def _servable(self, entry: Entry, query: Query, asked: Directives) -> bool:
        if not self._is_fresh(entry, asked):
            return False
        return entry.scope == query.scope or (
            query.plain is not None and not query.plain.would_change(entry.answer.decode())
        )
