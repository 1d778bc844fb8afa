"""Replies made by the cache itself, and the headers that explain them."""

import time

import orjson

from pipeline.cache import Hit, Miss
from pipeline.entries import TEXT
from pipeline.errors import RequestError
from pipeline.exchange import Exchange
from pipeline.http import EVENT_STREAM, JSON, Headers, Reply
from pipeline.protocols.base import Adapter, Json, openai_error
from pipeline.replay import not_recorded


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
    shadow = [("x-cache-shadow", miss.would_be)] if miss.would_be else []
    return [("x-cache", "bypass" if miss.bypass else "miss"), ("x-cache-reason", miss.reason), *score, *shadow]


def stored_answer(exchange: Exchange, hit: Hit) -> Json:
    stored = hit.entry.answer
    is_text = hit.entry.format == TEXT
    return exchange.adapter.from_text(stored.decode(), exchange.parsed.model) if is_text else orjson.loads(stored)


def hit_reply(exchange: Exchange, hit: Hit, answer: Json | None = None) -> Reply:
    """`answer` stands in for the stored one."""
    if answer is None and hit.entry.format != TEXT and not exchange.parsed.stream:
        return Reply(200, JSON + hit_headers(hit), hit.entry.answer)
    answer = answer or stored_answer(exchange, hit)
    if exchange.parsed.stream:
        return Reply(200, EVENT_STREAM + hit_headers(hit), exchange.adapter.events(answer, exchange.parsed))
    return Reply(200, JSON + hit_headers(hit), orjson.dumps(answer))


def not_cached(miss: Miss, replays: bool) -> RequestError:
    message = f"The answer is not cached ({miss.reason}), and the request said only-if-cached."
    return not_recorded(miss.reason) if replays else RequestError(message, 504, "not_cached")


def error_reply(error: RequestError, adapter: Adapter | None = None) -> Reply:
    advice = [("retry-after", "1")] if error.status in (429, 503) else []
    if error.code == "not_cached":
        advice = [("x-should-retry", "false")]  # the SDKs would retry any 5xx
    return Reply(error.status, JSON + advice, orjson.dumps(adapter.error(error) if adapter else openai_error(error)))
