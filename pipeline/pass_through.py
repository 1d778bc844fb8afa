"""The /v1 routes that are not cached."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

import orjson

from pipeline.access import Caller
from pipeline.cache import Miss
from pipeline.errors import RequestError
from pipeline.exchange import shared_account_error
from pipeline.http import JSON, Reply, Request
from pipeline.protocols.base import MALFORMED, Json, json_object, required_model
from pipeline.protocols.references import outside_references
from pipeline.protocols.responses import reads_account_state, upstream_ids
from pipeline.proxy import Proxy
from pipeline.replies import miss_headers
from pipeline.response_chains import ResponseChains
from pipeline.response_ids import own_id
from pipeline.upstreams import DEFAULT, DEFAULT_ANTHROPIC, LOCAL, Upstream

LOCAL_MODEL = {"id": LOCAL, "object": "model", "created": 0, "owned_by": "paracache"}
LISTING_SECONDS = 5
# What tenants who share an upstream key may call. Any other route may hold what another tenant stored.
STATELESS = re.compile(
    r"GET /models(/[\w.:%/-]+)?|POST /(completions|moderations|rerank|messages/count_tokens"
    r"|audio/(speech|transcriptions|translations)|images/(generations|edits|variations)|responses/(input_tokens|compact))"
)
_RESPONSE = re.compile(r"/responses/(?!input_tokens$|compact$)([\w-]+)(?:/(input_items|cancel))?")
_FORM_MODEL = re.compile(rb'name="model"\r\n(?:[^\r\n]+\r\n)*\r\n([^\r\n]{1,256})\r\n')


@dataclass
class PassThrough:
    proxy: Proxy
    chains: ResponseChains
    has_server_key: bool

    async def handle(self, request: Request, caller: Caller) -> Reply:
        if ".." in re.split(r"[/\\;]", unquote(request.path)) or not request.path.startswith("/"):
            raise RequestError("The path must stay below /v1.", 404, "not_found")
        response = _RESPONSE.fullmatch(request.path)
        if response and own_id(response[1]):
            return await self.chains.stored(request.method, response[1], response[2] or "", caller)
        if request.path in ("/responses/input_tokens", "/responses/compact"):
            request, _ = await self.chains.expand(request, caller)
        body = _fields(request)
        if caller.shares_upstream_account:
            await self.chains.require_own([response[1]] if response else _ids_used(request, body), caller)
        anthropic = "anthropic-version" in request.headers
        upstream = DEFAULT_ANTHROPIC if anthropic else DEFAULT
        if body.get("model"):
            upstream = self.proxy.router.upstream_for(required_model(body), "anthropic" if anthropic else "openai")
        if (request.method, request.path, anthropic) == ("GET", "/models", False):
            return await self._models(request, caller)
        reply = await self.proxy.send(upstream, request, caller)
        return reply.with_headers(miss_headers(Miss("pass-through", bypass=True)))

    async def _models(self, request: Request, caller: Caller) -> Reply:
        """Every upstream's models and `local`. With no key at all, or no upstream to reach, `local` still works."""
        router = self.proxy.router
        others = [upstream for upstream in router.upstreams if upstream.api == "openai" and upstream.name != DEFAULT]
        listings = asyncio.gather(*(self._models_of(upstream, request, caller) for upstream in others))
        reply = await self.proxy.send(DEFAULT, request, caller)
        added = [*(model for listing in await listings for model in listing), LOCAL_MODEL]
        if reply.status in (502, 504) or (reply.status == 401 and not (caller.credentials or self.has_server_key)):
            return Reply(200, JSON, orjson.dumps({"object": "list", "data": added}))
        with suppress(*MALFORMED):
            if reply.status == 200 and isinstance(reply.body, bytes):
                listing = orjson.loads(reply.body)
                return reply._replace(body=orjson.dumps({**listing, "data": [*listing["data"], *added]}))
        return reply

    async def _models_of(self, upstream: Upstream, request: Request, caller: Caller) -> list[Json]:
        router = self.proxy.router
        with suppress(TimeoutError, *MALFORMED):
            async with asyncio.timeout(LISTING_SECONDS):  # the caller did not choose it, so it gets no key of theirs
                reply = await self.proxy.send(upstream.name, request, caller._replace(credentials={}))
            listed = orjson.loads(reply.body)["data"] if isinstance(reply.body, bytes) else []
            return [model for model in listed if router.upstream_for(model["id"], "openai") == upstream.name]
        return []


def _fields(request: Request) -> Json:
    """A JSON body, or the model of a form."""
    with suppress(RequestError):
        return json_object(request.body)
    model = _FORM_MODEL.search(request.body)
    return {"model": model[1].decode(errors="replace")} if model else {}


def _ids_used(request: Request, body: Json) -> list[object]:
    """Refuses what may reach another tenant's state."""
    if not STATELESS.fullmatch(f"{request.method} {request.path}"):
        raise shared_account_error()
    if outside_references(body, body.get("tools")).upstream_state or re.search(rb'name="[^"]*file_id', request.body):
        raise shared_account_error()
    if not request.path.startswith("/responses/"):
        return []
    if not body or reads_account_state(body):
        raise shared_account_error()
    return list(upstream_ids(body))
