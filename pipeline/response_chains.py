"""/v1/responses, where a call can refer to an earlier one: to a hit of ours, or to the tenant's own at the upstream."""

import time
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from functools import partial

import orjson

from pipeline.access import Caller
from pipeline.cache import Hit, Miss
from pipeline.deadlines import Deadlines
from pipeline.errors import RequestError, StageError
from pipeline.exchange import Exchange, shared_account_error
from pipeline.http import JSON, Reply, Request
from pipeline.keys import digest
from pipeline.protocols.base import MALFORMED, Json, json_object, without
from pipeline.protocols.registry import RESPONSES
from pipeline.protocols.responses import ECHOED, input_items, upstream_ids
from pipeline.proxy import Proxy
from pipeline.relay import forward
from pipeline.replies import hit_reply, miss_headers, stored_answer
from pipeline.response_ids import MARK, as_input, own_id, record_key, with_own_ids
from pipeline.store.reader import Reader
from pipeline.store.responses import put_responses
from pipeline.store.writer import Writer

RENEW_SECONDS = 24 * 3600


class ResponseChains:
    def __init__(self, proxy: Proxy, reader: Reader, writer: Writer, deadlines: Deadlines) -> None:
        self._proxy = proxy
        self._times = deadlines.watch("store", reader.response_times, reader.can_wait)
        self._history = deadlines.watch("store", reader.history, reader.can_wait)
        self._write = deadlines.watch("store", writer.write)

    async def create(self, request: Request, caller: Caller) -> Reply:
        request, previous = await self.expand(request, caller)
        exchange = self._proxy.read(RESPONSES, request, caller)
        await self.require_own(upstream_ids(exchange.parsed.body), caller)
        outcome = await self._proxy.answer(exchange)
        if isinstance(outcome, Hit):
            outcome = await self._serve(exchange, outcome, previous)
        return await self._note_owner(outcome, caller) if caller.shares_upstream_account else outcome

    async def expand(self, request: Request, caller: Caller) -> tuple[Request, object]:
        """The request with our ids replaced by what they stand for, and the one that it chained on."""
        if MARK.encode() not in request.body:
            return request, None
        body, items = json_object(request.body), []
        if previous := own_id(body.get("previous_response_id")) and body.pop("previous_response_id"):
            earlier = await self._load(previous, caller)
            items = [*earlier["input"], *(kept for item in earlier["response"]["output"] for kept in as_input(item))]
        for item in (given := input_items(body)):
            if (ours := own_id(item.get("id"))) and item.get("type") == "item_reference":
                output = (await self._load(item["id"], caller))["response"]["output"]
                items += [kept for found in output[ours.position : ours.position + 1] for kept in as_input(found)]
            else:
                items += as_input(item) if ours else [item]
        if items == given and not previous:
            return request, None
        digest(items)  # refuses what is nested too deeply to be written again
        return request._replace(body=orjson.dumps(body | {"input": items})), previous

    async def require_own(self, ids: Iterable[object], caller: Caller) -> None:
        if caller.shares_upstream_account:
            keys = list({record_key(caller.tenant, name) for name in ids})
            if len(await self._times(keys)) < len(keys):
                raise shared_account_error()

    async def stored(self, method: str, response_id: str, action: str, caller: Caller) -> Reply:
        """The routes below /v1/responses/ID, for an id of ours."""
        history = await self._load(response_id, caller)
        if (method, action) == ("GET", ""):
            answer = history["response"] | {"id": response_id}
        elif (method, action) == ("GET", "input_items"):
            answer = {"object": "list", "data": history["input"], "has_more": False}
        elif (method, action) == ("DELETE", ""):  # other hits share its history, so only this id is struck off
            await self._write(
                partial(put_responses, keys=[record_key(caller.tenant, response_id)], tenant=caller.tenant)
            )
            answer = {"id": response_id, "object": "response", "deleted": True}
        else:
            raise RequestError("A response that came from the cache can only be read, chained on or deleted.")
        return Reply(200, JSON, orjson.dumps(answer))

    async def _serve(self, exchange: Exchange, hit: Hit, previous: object) -> Reply:
        body, query = exchange.parsed.body, exchange.query
        # X-Cache-Question leaves text out of the key that the history needs.
        whole = body.get("input") if exchange.asked.question else None
        thread = digest(query.key.hex(), hit.entry.id, hit.entry.answer.decode(), whole).hex()
        answer = with_own_ids(stored_answer(exchange, hit), thread)
        try:
            if body.get("store") is not False and exchange.asked.write:
                await self._remember(exchange, hit, thread, answer)
        except StageError:
            if not exchange.asked.only_if_cached:  # an id that cannot be chained on would break the next call
                call = self._proxy.router.call(exchange.upstream, exchange.request, exchange.caller)
                reply = await forward(self._proxy.call_upstream, call, RESPONSES)
                return reply.with_headers(miss_headers(Miss("store-unavailable")))
        echoed = {"metadata": {}, "previous_response_id": previous} | {
            name: body[name] for name in ECHOED if name in body
        }
        return hit_reply(exchange, hit, answer | echoed)

    async def _remember(self, exchange: Exchange, hit: Hit, thread: str, answer: Json) -> None:
        query = exchange.query
        key = record_key(query.tenant, thread)
        if (await self._times([key])).get(key, 0) < time.time() - RENEW_SECONDS:
            history = orjson.dumps({"input": input_items(exchange.parsed.body), "response": without(answer, ("id",))})
            owner = (query.tenant, query.namespace, hit.entry.id)
            await self._write(lambda changes: put_responses(changes, [key], *owner, history.decode()))

    async def _load(self, name: object, caller: Caller) -> Json:
        ours = own_id(name)
        deleted = await self._times([record_key(caller.tenant, name)])
        if not ours or deleted or not (history := await self._history(record_key(caller.tenant, ours.thread))):
            message = f"The response or item {name} was not found: it was not stored, or is gone, or is another's."
            raise RequestError(message, 404, "previous_response_not_found")
        return json_object(history.encode())

    async def _note_owner(self, reply: Reply, caller: Caller) -> Reply:
        """Each id is recorded before the caller sees it."""
        known: set[str] = set()

        async def note(answer: Json) -> None:
            with suppress(StageError, *MALFORMED):
                if new := {item["id"] for item in (answer, *answer["output"]) if item.get("id")} - known:
                    known.update(new)
                    keys = [record_key(caller.tenant, name) for name in new]
                    await self._write(partial(put_responses, keys=keys, tenant=caller.tenant))

        async def watched(chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
            assembler = RESPONSES.assembler()
            async with aclosing(chunks):
                async for chunk in chunks:
                    assembler.feed(chunk)
                    await note(assembler.answer() or {})
                    yield chunk

        if reply.status != 200 or ("x-cache", "hit") in reply.headers:
            return reply
        if not isinstance(reply.body, bytes):
            return reply._replace(body=watched(reply.body))
        with suppress(RequestError):
            await note(json_object(reply.body))
        return reply
