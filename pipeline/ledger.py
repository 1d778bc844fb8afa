"""Counts outcomes, savings and latency. The store sums the counters of all gateways."""

import time
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from pipeline import trace
from pipeline.cache import Hit, Miss
from pipeline.entries import TEXT, Entry
from pipeline.policy import Price
from pipeline.store.writer import Writer

LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
BYTES_PER_TOKEN = 4  # for a text whose tokens no upstream counted
SHADOW = "shadow"


class Ledger:
    def __init__(self, writer: Writer, prices: Mapping[str, Price]) -> None:
        self._writer = writer
        self._count = writer.count
        self._price = lru_cache(maxsize=256)(
            lambda model: next((price for pattern, price in prices.items() if fnmatchcase(model, pattern)), None)
        )

    def outcome(self, outcome: Hit | Miss, model: str) -> None:
        if isinstance(outcome, Hit):
            kind, detail = "hit", str(outcome.match)
            self.used([outcome.entry], model)
        else:
            kind, detail = "bypass" if outcome.bypass else "miss", outcome.reason
        self._count(f"{kind}:{detail}")
        if request := trace.current.get():
            request.outcome = kind

    def shadowed(self, outcome: Hit | Miss, model: str) -> None:
        """What would have happened. Such a hit counts as a use, so that eviction goes as it would have."""
        self._count(f"{SHADOW}:{outcome.match if isinstance(outcome, Hit) else 'miss'}")
        if isinstance(outcome, Hit):
            self.used([outcome.entry], model, "would-save")

    def used(self, entries: Sequence[Entry], model: str, account: str = "saved") -> None:
        tokens, output, seconds = 0, 0, 0.0
        for entry in entries:
            self._writer.count_hit(entry.id)
            seconds += entry.upstream_seconds
            if entry.format == TEXT:
                tokens += (len(entry.question) + len(entry.answer)) // BYTES_PER_TOKEN
                output += len(entry.answer) // BYTES_PER_TOKEN
            else:
                tokens, output = tokens + entry.tokens, output + entry.output_tokens
        self._count(f"{account}:tokens", tokens)
        self._count(f"{account}:seconds", seconds)
        if price := self._price(model[:256]):
            self._count(f"{account}:money", (price.input * (tokens - output) + price.output * output) / 1e6)

    def finish(self, request: trace.Trace) -> str:
        """Counts the time until a reply's first byte, and gives its Server-Timing header."""
        total = time.perf_counter() - request.started
        if request.outcome:
            for name, seconds in (*request.seconds.items(), (request.outcome, total)):
                self._count(f"latency:{name}:{bisect_left(LATENCY_BUCKETS, seconds)}")
                self._count(f"seconds:{name}", seconds)
        return request.server_timing(total)
