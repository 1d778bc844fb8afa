"""Replies made by the cache itself, and the headers that explain them."""

import time

import orjson

from pipeline.cache import Hit, Miss
from pipeline.entries import TEXT
from pipeline.errors import RequestError
from pipeline.exchange import Exchange
from pipeline.http import EVENT_STREAM, JSON, Headers, Reply
from pipeline.protocols.base import Adapter, openai_error


def hit_headers(hit: Hit) -> Headers:
    return [
        ("x-cache", "hit"),
        ("x-cache-match", hit.match),
        ("x-cache-entry", str(hit.entry.id)),
        ("x-cache-score", f"{hit.score:.4f}"),
        ("age", str(max(0, int(time.time() - hit.entry.created_at)))),
    ]


def miss_headers(miss: Miss) -> Headers:
    score = [] if miss.score is None else [("x-cache-score", f"{miss.score:.4f}")]
    return [("x-cache", "bypass" if miss.bypass else "miss"), ("x-cache-reason", miss.reason), *score]


def hit_reply(exchange: Exchange, hit: Hit) -> Reply:
    adapter, parsed, stored = exchange.adapter, exchange.parsed, hit.entry.answer
    if hit.entry.format != TEXT and not parsed.stream:
        return Reply(200, JSON + hit_headers(hit), stored)
    answer = adapter.from_text(stored.decode(), parsed.model) if hit.entry.format == TEXT else orjson.loads(stored)
    if parsed.stream:
        return Reply(200, EVENT_STREAM + hit_headers(hit), adapter.events(answer, parsed))
    return Reply(200, JSON + hit_headers(hit), orjson.dumps(answer))


def error_reply(error: RequestError, adapter: Adapter | None = None) -> Reply:
    advice = [("retry-after", "1")] if error.status in (429, 503) else []
    if error.code == "not_cached":
        advice = [("x-should-retry", "false")]  # the SDKs would retry any 5xx
    return Reply(error.status, JSON + advice, orjson.dumps(adapter.error(error) if adapter else openai_error(error)))
