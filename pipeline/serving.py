"""What becomes of a look-up: it is audited, post-processed and, in shadow mode, only counted."""

from dataclasses import replace

from pipeline.cache import Cache, Hit, Miss
from pipeline.deadlines import Deadlines
from pipeline.directives import Directives
from pipeline.errors import StageError
from pipeline.keys import Query
from pipeline.ledger import SHADOW, Ledger
from pipeline.oversight.audit import Sampler
from pipeline.policy import Policy
from pipeline.post_processors import load_post_processor
from pipeline.protocols.registry import answer_text
from pipeline.store.reader import Reader


class Serving:
    def __init__(
        self, cache: Cache, reader: Reader, sampler: Sampler, ledger: Ledger, deadlines: Deadlines, policy: Policy
    ) -> None:
        self._cache = cache
        self._reader = reader
        self._sampler = sampler
        self._ledger = ledger
        self._shadow = policy.shadow
        self._post_processor = load_post_processor(policy.post_processor)
        self._choose = deadlines.watch("post-processor", self._choose_answer)

    async def find(self, query: Query, asked: Directives, temperature: float | None = None) -> Hit | Miss:
        """Narrows `asked` where the upstream call that follows must not be shared or stored."""
        found = Miss("stateful", bypass=True) if query.stateful else await self._cache.lookup(query, asked)
        if self._post_processor and isinstance(found, Hit) and temperature is not None:
            found = await self._post_process(query, asked, found, temperature)
        if isinstance(found, Hit) and found.verdict and asked.write:
            self._sampler.observe(query, asked.mode, found)
        if not self._shadow:
            return found
        self._ledger.shadowed(found, query.model)
        asked.read = False
        if isinstance(found, Miss):
            return replace(found, reason=SHADOW, bypass=True, would_be="miss")
        asked.write = False  # so that the cache holds what it would have held
        return Miss(SHADOW, found.score, bypass=True, would_be=found.match)

    async def _post_process(self, query: Query, asked: Directives, hit: Hit, temperature: float) -> Hit | Miss:
        if hit.entry.scope != query.scope:  # a warmed answer is the operator's, and may be shared
            return hit
        try:
            answer = await self._choose(hit, temperature)
        except StageError:
            return hit
        if answer is not None:
            return hit._replace(entry=hit.entry._replace(answer=answer))
        if asked.only_if_cached:
            return hit
        asked.read = False
        # The answer to a rewording gets an entry of its own: were the match wrong, it would spoil this one.
        return Miss("fresh-answer", bypass=True, extends=hit.entry.id if hit.match == "exact" else None)

    async def _choose_answer(self, hit: Hit, temperature: float) -> bytes | None:
        assert self._post_processor
        answers = [hit.entry.answer, *await self._reader.other_answers(hit.entry.id)]
        place = self._post_processor.choose([answer_text(answer, hit.entry.format) for answer in answers], temperature)
        return None if place is None else answers[place]
