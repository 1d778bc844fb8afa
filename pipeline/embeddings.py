"""/v1/embeddings. Each input is an entry of its own, matched exactly."""

import base64
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import orjson

from pipeline import trace
from pipeline.access import Caller
from pipeline.cache import Cache, Hit, Miss
from pipeline.directives import Directives, parse_directives
from pipeline.entries import EMBEDDING, Entry
from pipeline.errors import RequestError, StageError
from pipeline.exchange import scope_of
from pipeline.http import JSON, Reply, Request
from pipeline.keys import Query
from pipeline.ledger import SHADOW
from pipeline.protocols.base import MALFORMED, Json, json_object, required_model, token_counts, without
from pipeline.proxy import Proxy
from pipeline.recorder import Answer, Recorder
from pipeline.replies import error_reply, hit_headers, miss_headers, not_cached

MAX_INPUTS = 2048  # OpenAI's own limit
Input = str | list[int]


@dataclass
class Call:
    request: Request
    caller: Caller
    body: Json
    upstream: str
    asked: Directives
    inputs: list[Input]
    queries: list[Query]


@dataclass
class Embeddings:
    proxy: Proxy
    cache: Cache
    recorder: Recorder

    async def handle(self, request: Request, caller: Caller) -> Reply:
        policy, ledger, call = self.proxy.policy, self.proxy.ledger, self._read(request, caller)
        found, outcome = await self._look_up([query.key for query in call.queries], call.asked)
        model, is_hit = call.body["model"], isinstance(outcome, Hit)
        if policy.shadow:
            ledger.shadowed(outcome, model)
            call.asked.write &= not is_hit
            found, outcome = {}, Miss(SHADOW, bypass=True, would_be="exact" if is_hit else "miss")
        ledger.outcome(outcome, model)
        counted = outcome.entry if isinstance(outcome, Hit) else None
        ledger.used([entry for entry in found.values() if entry is not counted], model)
        known = {key: Answer(entry.answer, EMBEDDING, tokens=entry.tokens) for key, entry in found.items()}
        if isinstance(outcome, Hit):
            return Reply(200, JSON + hit_headers(outcome), _listing(call, known))
        if call.asked.only_if_cached or policy.replay:
            return error_reply(not_cached(outcome, policy.replay)).with_headers(miss_headers(outcome))
        return (await self._complete(call, known)).with_headers(miss_headers(outcome))

    def _read(self, request: Request, caller: Caller) -> Call:
        policy, router, body = self.proxy.policy, self.proxy.router, json_object(request.body)
        model, inputs, asked = required_model(body), _inputs(body), parse_directives(request.headers, policy.mode)
        upstream = router.upstream_for(model, "openai")
        rest = (EMBEDDING, upstream, isinstance(inputs[0], str), without(body, ("input", "encoding_format", "user")))
        scope = scope_of(request, caller, asked, router, policy, body.get("user"), *rest)
        queries = [Query(scope, _text(given), caller.tenant, asked.namespace, model) for given in inputs]
        return Call(request, caller, body, upstream, asked, inputs, queries)

    async def _complete(self, call: Call, known: dict[bytes, Answer]) -> Reply:
        """Asks for what is missing. If that is everything, the request and its reply pass untouched."""
        request, wanted = call.request, list(zip(call.queries, call.inputs, strict=True))
        if known:
            wanted = list({query.key: (query, given) for query, given in wanted if query.key not in known}.values())
            request = request._replace(body=orjson.dumps(call.body | {"input": [given for _, given in wanted]}))
        reply, vectors = await self._ask(call.upstream, request, call.caller, [given for _, given in wanted])
        fresh = [(query, vector) for (query, _), vector in zip(wanted, vectors, strict=False)]
        if fresh and call.asked.write:
            with suppress(StageError):
                await self.recorder.save_many(fresh, call.asked)
        if not known or reply.status != 200:
            return reply
        if not fresh:
            raise RequestError("The upstream's reply is not one embedding for each input.", 502, "upstream_reply")
        return reply._replace(body=_listing(call, known | {query.key: vector for query, vector in fresh}))

    async def _look_up(self, keys: list[bytes], asked: Directives) -> tuple[dict[bytes, Entry], Hit | Miss]:
        if not asked.read:
            return {}, Miss("no-cache", bypass=True)
        try:
            found = {entry.key: entry for entry in await self.cache.fresh_entries(keys, asked)}
        except StageError:
            return {}, Miss("store-unavailable")
        if found.keys() == set(keys):
            return found, Hit(min(found.values(), key=lambda entry: entry.created_at))
        return found, Miss("partly-cached" if found else "exact-only")

    async def _ask(
        self, upstream: str, request: Request, caller: Caller, inputs: list[Input]
    ) -> tuple[Reply, list[Answer]]:
        """The call's tokens and time are shared among its inputs by length."""
        started = time.perf_counter()
        reply = await self.proxy.send(upstream, request, caller)
        trace.spent("llm", started)
        seconds, length = time.perf_counter() - started, sum(map(len, inputs)) or 1
        with suppress(*MALFORMED):
            if reply.status == 200 and isinstance(reply.body, bytes):
                answer = orjson.loads(reply.body)
                (tokens,), by_index = (
                    token_counts(answer, "total_tokens"),
                    {row["index"]: row for row in answer["data"]},
                )
                vectors = [by_index[at]["embedding"] for at in range(len(inputs))]
                if len(answer["data"]) == len(inputs) and all(isinstance(v, str | list) and v for v in vectors):
                    shares = (len(given) / length for given in inputs)
                    return reply, [
                        Answer(orjson.dumps(vector), EMBEDDING, True, round(tokens * share), 0, seconds * share)
                        for vector, share in zip(vectors, shares, strict=True)
                    ]
        return reply, []


def _inputs(body: Json) -> list[Input]:
    def is_tokens(value: object) -> bool:
        return isinstance(value, list) and bool(value) and set(map(type, value)) == {int}

    given = body.get("input")
    inputs = [given] if isinstance(given, str) or is_tokens(given) else given
    if not isinstance(inputs, list) or not 0 < len(inputs) <= MAX_INPUTS:
        raise RequestError(f"`input` must be a text, or a list of 1 to {MAX_INPUTS} texts.", param="input")
    if not (all(isinstance(text, str) for text in inputs) or all(map(is_tokens, inputs))):
        raise RequestError("`input` must hold only texts, or only lists of token ids.", param="input")
    if body.get("encoding_format") not in (None, "float", "base64"):
        raise RequestError("`encoding_format` must be float or base64.", param="encoding_format")
    return inputs


def _text(given: Input) -> str:
    return given if isinstance(given, str) else orjson.dumps(given).decode()


def _listing(call: Call, by_key: dict[bytes, Answer]) -> bytes:
    body, vectors = call.body, [by_key[query.key] for query in call.queries]
    as_base64, tokens = body.get("encoding_format") == "base64", sum(vector.tokens for vector in vectors)
    data = [
        {"object": "embedding", "index": index, "embedding": _encoded(vector.content, as_base64)}
        for index, vector in enumerate(vectors)
    ]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    listing = {"object": "list", "data": data, "model": body["model"], "usage": usage}
    return orjson.dumps(listing)


def _encoded(stored: bytes, as_base64: bool) -> object:
    if stored.startswith(b'"') == as_base64:
        return orjson.Fragment(stored)
    if as_base64:
        return base64.b64encode(np.array(orjson.loads(stored), "<f4").tobytes()).decode()
    return np.frombuffer(base64.b64decode(stored[1:-1]), "<f4").tolist()
