"""Misses: calling the upstream, sharing that call, and storing its answer."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace

import orjson

from pipeline.cache import Cache, Hit, Miss
from pipeline.errors import RequestError, StageError
from pipeline.exchange import Exchange
from pipeline.flight import Flight
from pipeline.http import CallUpstream, Reply, UpstreamCall, UpstreamHead
from pipeline.lease_keeper import LeaseKeeper
from pipeline.ledger import BYTES_PER_TOKEN
from pipeline.protocols.base import MALFORMED, Adapter, Json
from pipeline.recorder import Answer, Embedding, Recorder
from pipeline.replies import error_reply
from pipeline.tasks import detach

LEASE_POLL_SECONDS = 0.05
MAX_LEASE_POLL_SECONDS = 0.5


async def forward(call_upstream: CallUpstream, call: UpstreamCall, adapter: Adapter | None = None) -> Reply:
    """The upstream's reply, untouched. A stream that breaks ends in an error event, which SDKs raise."""
    items = call_upstream(call)
    try:
        head = await anext(items)
    except RequestError as error:
        return error_reply(error, adapter)
    assert isinstance(head, UpstreamHead)

    async def chunks() -> AsyncGenerator[bytes, None]:
        async with aclosing(items):
            try:
                async for chunk in items:
                    assert isinstance(chunk, bytes)
                    yield chunk
            except RequestError as error:
                if adapter is None:
                    raise
                yield b"\n\n" + adapter.stream_error(error)

    if head.body is not None:
        await items.aclose()
    return Reply(head.status, head.headers, chunks() if head.body is None else head.body)


class Relay:
    def __init__(
        self, call_upstream: CallUpstream, cache: Cache, recorder: Recorder, leases: LeaseKeeper, max_answer_bytes: int
    ) -> None:
        self._call_upstream = call_upstream
        self._cache = cache
        self._recorder = recorder
        self._leases = leases
        self._max_answer_bytes = max_answer_bytes
        self._flights: dict[bytes, Flight] = {}

    async def answer(self, exchange: Exchange, call: UpstreamCall, miss: Miss) -> Hit | tuple[Miss, Reply]:
        """Joins an identical call in flight, or makes one. It is a hit if another's call stored the answer first."""
        key, asked = exchange.query.key, exchange.asked
        while asked.read and (flight := self._flights.get(key)):
            await flight.started.wait()
            if (
                not flight.hit
                and (reply := flight.reply())
                and (reply.status != 200 or flight.wire_form == exchange.parsed.wire_form)
            ):
                return replace(miss, reason="shared-call"), reply
            await flight.finished.wait()
            if flight.hit:
                return flight.hit
        if not asked.write:
            return miss, await forward(self._call_upstream, call, exchange.adapter)
        flight = Flight(exchange.parsed.wire_form)
        if asked.read:
            self._flights[key] = flight
        detach(self._fly(flight, exchange, call, miss))
        await flight.started.wait()
        if reply := flight.reply():
            return miss, reply
        if flight.hit:
            return flight.hit
        raise RequestError("Paracache failed before it reached the upstream.", 500, "internal_error")

    async def _fly(self, flight: Flight, exchange: Exchange, call: UpstreamCall, miss: Miss) -> None:
        key = exchange.query.key
        try:
            if exchange.asked.read and not miss.reason.startswith("store-"):
                flight.hit = await self._wait_for_turn(exchange)
            if not flight.hit:
                await self._call(flight, exchange, call, miss)
        finally:
            if self._flights.get(key) is flight:
                del self._flights[key]
            flight.finish()
            if exchange.asked.read:
                await self._leases.release(key)

    async def _wait_for_turn(self, exchange: Exchange) -> Hit | None:
        """Waits while another gateway makes the same call. Either may have stored the answer since our look-up."""
        pause = LEASE_POLL_SECONDS
        while True:
            ours = await self._leases.acquire(exchange.query.key)
            with suppress(StageError):
                if hit := await self._cache.exact(exchange.query, exchange.asked):
                    return hit
            if ours:
                return None
            await asyncio.sleep(pause)
            pause = min(1.3 * pause, MAX_LEASE_POLL_SECONDS)

    async def _call(self, flight: Flight, exchange: Exchange, call: UpstreamCall, miss: Miss) -> None:
        """The answer is committed before the reply's last bytes leave, so an immediate repeat is a hit."""
        started = time.monotonic()
        embedding = self._recorder.start_embedding(exchange.query.question, miss.vector)
        reply = await forward(self._call_upstream, call, exchange.adapter)
        if isinstance(reply.body, bytes):
            if reply.status == 200:
                with suppress(orjson.JSONDecodeError):
                    flight.hit = await self._store(exchange, orjson.loads(reply.body), miss, embedding, started)
            flight.start(reply)
            return
        flight.start(reply)
        assembler = exchange.adapter.assembler()
        async for chunk in reply.body:
            if not assembler.ended:
                assembler.feed(chunk)
                if assembler.ended:
                    flight.hit = await self._store(exchange, assembler.answer(), miss, embedding, started)
            flight.publish(chunk)
        if not assembler.ended:
            flight.hit = await self._store(exchange, assembler.answer(), miss, embedding, started)

    async def _store(
        self, exchange: Exchange, answer: Json | None, miss: Miss, embedding: asyncio.Task[Embedding], started: float
    ) -> Hit | None:
        adapter, query = exchange.adapter, exchange.query
        if answer is None:
            return None
        try:
            storable, exact_only, read, written = adapter.assess(answer, exchange.parsed)
            if not (read or written):  # a stream often has no usage
                read, written = (len(text) // BYTES_PER_TOKEN for text in (query.question, adapter.text_of(answer)))
            content = orjson.dumps(adapter.for_storage(answer))
        except MALFORMED:
            return None
        if not storable or len(content) > self._max_answer_bytes:
            return None
        read, written = (min(max(count, 0), 2**31) for count in (read, written))
        made = Answer(content, adapter.name, exact_only, read + written, written, time.monotonic() - started)
        with suppress(StageError):
            if miss.extends:
                await self._recorder.extend(miss.extends, made)
                return None
            return Hit(
                await self._recorder.save(
                    query, exchange.asked, made, embedding, lambda changes: self._leases.release_in(changes, query.key)
                )
            )
        return None
