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
from pipeline.relay import forward
from pipeline.replies import error_reply, hit_headers, miss_headers, not_cached

MAX_INPUTS = 2048  # OpenAI's own limit
Input = str | list[int]


@dataclass
class Embeddings:
    proxy: Proxy
    cache: Cache
    recorder: Recorder

    async def handle(self, request: Request, caller: Caller) -> Reply:
        policy, ledger, body = self.proxy.policy, self.proxy.ledger, json_object(request.body)
        model, inputs, asked = required_model(body), _inputs(body), parse_directives(request.headers, policy.mode)
        upstream = self.proxy.router.upstream_for(model, "openai")
        rest = (EMBEDDING, upstream, isinstance(inputs[0], str), without(body, ("input", "encoding_format", "user")))
        scope = scope_of(request, caller, asked, self.proxy.router, policy, body.get("user"), *rest)
        queries = [Query(scope, _text(given), caller.tenant, asked.namespace, model) for given in inputs]
        keys = [query.key for query in queries]
        found, outcome = await self._look_up(keys, asked)
        if policy.shadow:
            ledger.shadowed(outcome, model)
            asked.write &= isinstance(outcome, Miss)
            found, outcome = {}, Miss(SHADOW, bypass=True, would_be="miss" if isinstance(outcome, Miss) else "exact")
        vectors = {key: Answer(entry.answer, EMBEDDING, tokens=entry.tokens) for key, entry in found.items()}
        ledger.outcome(outcome, model)
        ledger.used(
            [entry for entry in found.values() if isinstance(outcome, Miss) or entry is not outcome.entry], model
        )
        if isinstance(outcome, Hit):
            return Reply(200, JSON + hit_headers(outcome), _listing(body, [vectors[key] for key in keys]))
        if asked.only_if_cached or policy.replay:
            return error_reply(not_cached(outcome, policy.replay)).with_headers(miss_headers(outcome))
        places = (
            list({key: at for at, key in enumerate(keys) if key not in found}.values()) if found else range(len(keys))
        )
        if found:
            request = request._replace(body=orjson.dumps(body | {"input": [inputs[at] for at in places]}))
        reply, fresh = await self._ask(upstream, request, caller, [inputs[at] for at in places])
        if fresh and asked.write:
            with suppress(StageError):
                await self.recorder.save_many(
                    [(queries[at], new) for at, new in zip(places, fresh, strict=True)], asked
                )
        if found and reply.status == 200:
            if not fresh:
                raise RequestError("The upstream's reply is not one embedding for each input.", 502, "upstream_reply")
            vectors |= {keys[at]: new for at, new in zip(places, fresh, strict=True)}
            reply = reply._replace(body=_listing(body, [vectors[key] for key in keys]))
        return reply.with_headers(miss_headers(outcome))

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
        reply = await forward(self.proxy.call_upstream, self.proxy.router.call(upstream, request, caller))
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


def _listing(body: Json, vectors: list[Answer]) -> bytes:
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
