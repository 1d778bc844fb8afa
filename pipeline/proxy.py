"""An LLM request, from arrival to reply."""

import time
from dataclasses import dataclass

from pipeline import trace
from pipeline.access import Caller
from pipeline.cache import Hit, Miss
from pipeline.exchange import Exchange, read_exchange
from pipeline.freshness import is_about_the_present
from pipeline.http import CallUpstream, Reply, Request
from pipeline.ledger import Ledger
from pipeline.policy import Policy
from pipeline.protocols.base import Adapter
from pipeline.relay import Relay, forward
from pipeline.replies import error_reply, hit_reply, miss_headers, not_cached
from pipeline.serving import Serving
from pipeline.upstreams import Router


@dataclass
class Proxy:
    serving: Serving
    relay: Relay
    call_upstream: CallUpstream
    router: Router
    ledger: Ledger
    policy: Policy

    async def handle(self, adapter: Adapter, request: Request, caller: Caller) -> Reply:
        exchange = self.read(adapter, request, caller)
        outcome = await self.answer(exchange)
        return hit_reply(exchange, outcome) if isinstance(outcome, Hit) else outcome

    def read(self, adapter: Adapter, request: Request, caller: Caller) -> Exchange:
        return read_exchange(adapter, request, caller, self.router, self.policy)

    async def send(self, upstream: str, request: Request, caller: Caller) -> Reply:
        """The named upstream's reply, with no look-up and nothing stored."""
        return await forward(self.call_upstream, self.router.call(upstream, request, caller))

    async def answer(self, exchange: Exchange) -> Hit | Reply:
        """A hit, or else the upstream's reply."""
        found = await self.serving.find(exchange.query, exchange.asked, exchange.parsed.temperature)
        outcome = found if isinstance(found, Hit) else await self._ask_upstream(exchange, found)
        if isinstance(outcome, Hit):
            self.ledger.outcome(outcome, exchange.query.model)
            return outcome
        miss, reply = outcome
        self.ledger.outcome(miss, exchange.query.model)
        return reply.with_headers(miss_headers(miss))

    async def _ask_upstream(self, exchange: Exchange, miss: Miss) -> Hit | tuple[Miss, Reply]:
        if exchange.asked.only_if_cached:
            return miss, error_reply(not_cached(miss, self.policy.replay), exchange.adapter)
        call, started = self.router.call(exchange.upstream, exchange.request, exchange.caller), time.perf_counter()
        try:
            if exchange.query.stateful or is_about_the_present(exchange.query.question):
                return miss, await forward(self.call_upstream, call, exchange.adapter)
            return await self.relay.answer(exchange, call, miss)
        finally:
            trace.spent("llm", started)
