"""An LLM request, from arrival to reply."""

from pipeline.access import Caller
from pipeline.cache import Cache, Hit, Miss
from pipeline.errors import RequestError
from pipeline.exchange import Exchange, read_exchange
from pipeline.freshness import is_about_the_present
from pipeline.http import CallUpstream, Reply, Request
from pipeline.policy import Policy
from pipeline.protocols.base import Adapter
from pipeline.relay import Relay, forward
from pipeline.replies import error_reply, hit_reply, miss_headers
from pipeline.store.writer import Writer
from pipeline.upstreams import Router


def count_outcome(writer: Writer, outcome: Hit | Miss) -> None:
    if isinstance(outcome, Miss):
        writer.count(f"{'bypass' if outcome.bypass else 'miss'}:{outcome.reason}")
        return
    writer.count_hit(outcome.entry.id)
    writer.count(f"hit:{outcome.match}")
    writer.count("saved:tokens", outcome.entry.tokens)
    writer.count("saved:seconds", outcome.entry.upstream_seconds)


class Proxy:
    def __init__(
        self, cache: Cache, relay: Relay, call_upstream: CallUpstream, router: Router, writer: Writer, policy: Policy
    ) -> None:
        self._cache = cache
        self._relay = relay
        self._call_upstream = call_upstream
        self._router = router
        self._writer = writer
        self._policy = policy

    async def handle(self, adapter: Adapter, request: Request, caller: Caller) -> Reply:
        exchange = read_exchange(adapter, request, caller, self._router, self._policy)
        found: Hit | Miss = Miss("stateful", bypass=True)
        if not exchange.parsed.stateful:
            found = await self._cache.lookup(exchange.query, exchange.asked)
        outcome = found if isinstance(found, Hit) else await self._ask_upstream(exchange, found)
        if isinstance(outcome, Hit):
            count_outcome(self._writer, outcome)
            return hit_reply(exchange, outcome)
        miss, reply = outcome
        count_outcome(self._writer, miss)
        return reply.with_headers(miss_headers(miss))

    async def _ask_upstream(self, exchange: Exchange, miss: Miss) -> Hit | tuple[Miss, Reply]:
        if exchange.asked.only_if_cached:
            message = f"The answer is not cached ({miss.reason}), and the request said only-if-cached."
            return miss, error_reply(RequestError(message, 504, "not_cached"), exchange.adapter)
        call = self._router.call(exchange.upstream, exchange.request, exchange.caller)
        if exchange.parsed.stateful or is_about_the_present(exchange.query.question):
            return miss, await forward(self._call_upstream, call, exchange.adapter)
        return await self._relay.answer(exchange, call, miss)
