"""Prometheus metrics. They are read from the store, so every gateway gives the same totals."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from pipeline.ledger import LATENCY_BUCKETS, SHADOW
from pipeline.matching import Matcher
from pipeline.oversight.audit import wrong_hits
from pipeline.oversight.statistics import OUTCOMES, Groups, grouped
from pipeline.store.counters import read_sizes, read_tallies
from pipeline.store.database import Database
from pipeline.store.management import Management
from pipeline.store.matches import count_waiting

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SAVINGS = {"tokens": "tokens", "seconds": "upstream_seconds", "money": "money"}


@dataclass
class Metrics:
    database: Database
    matcher: Matcher
    statuses: Mapping[str, Mapping[str, int] | None]
    replicas: Mapping[str, int]

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        groups = grouped(read_tallies(self.database))
        yield from _traffic(groups)
        yield _latency("request", "outcome", groups, [name for name in groups["seconds"] if name in OUTCOMES])
        yield _latency("stage", "stage", groups, [name for name in groups["seconds"] if name not in OUTCOMES])
        yield from self._state()
        yield from self._audit()

    def _state(self) -> Iterator[Metric]:
        sizes, reports = read_sizes(self.database), self.statuses.items()
        for name in ("entries", "bytes"):
            by_kind = {"cached": sizes[name], "warmed": sizes[f"warmed_{name}"]}
            yield _gauge(name, f"The store's {name}", "kind", by_kind)
        waiting = Management(self.database).awaiting_embedding(self.matcher.embedder)
        yield _gauge("entries_awaiting_embedding", "Entries that can only match exactly for now", "", {"": waiting})
        lag = {name: status["lag"] for name, status in reports if status and "lag" in status}
        yield _gauge("index_lag_changes", "Changes that a replica of the shard has yet to apply", "shard", lag)
        yield _gauge("stage_up", "Whether a replica answers", "stage", {name: s is not None for name, s in reports})
        yield _gauge("replicas", "Running replicas", "stage", self.replicas)

    def _audit(self) -> Iterator[Metric]:
        report = wrong_hits(self.database, self.matcher)
        for name, about in (("judged", "Audited semantic hits"), ("wrong", "Audited semantic hits that were wrong")):
            yield _gauge(f"audit_{name}", about, "mode", {mode: figures[name] for mode, figures in report.items()})
        shares = GaugeMetricFamily("paracache_wrong_hit_ratio", "With its 95% interval", labels=["mode", "estimate"])
        for mode, figures in report.items():
            if figures["judged"]:
                for name, value in zip(("mean", "low", "high"), (figures["share"], *figures["interval"]), strict=True):
                    shares.add_metric([mode, name], value)
        yield shares
        yield _gauge("audit_queue", "Sampled hits that await a verdict", "", {"": count_waiting(self.database)})
        scores = {mode: threshold.score for mode, threshold in self.matcher.thresholds.items()}
        yield _gauge("threshold", "The score that a hit needs", "mode", scores)


def _traffic(groups: Groups) -> Iterator[Metric]:
    requests = CounterMetricFamily("paracache_requests", "A hit's reason is its match", labels=["outcome", "reason"])
    for outcome in OUTCOMES:
        for reason, count in groups[outcome].items():
            requests.add_metric([outcome, reason], count)
    yield requests
    yield _counter("shadow_requests", "What shadow mode would have served", "match", groups[SHADOW])
    for name, shown in SAVINGS.items():
        for account, prefix in (("saved", ""), ("would-save", "shadow_")):
            yield _counter(f"{prefix}saved_{shown}", "Saved by hits", "", {"": groups[account].get(name, 0)})
    yield _counter("evictions", "Entries evicted for room", "", {"": groups["evictions"].get("", 0)})
    yield _counter("stage_failures", "Calls that failed or passed their deadline", "stage", groups["failures"])
    yield _counter("feedback", "Callers' verdicts", "verdict", groups["feedback"])
    yield _counter("judge_calls", "Calls to the audit's judge", "", {"": groups["judge"].get("calls", 0)})
    yield _counter("tightenings", "Thresholds raised by the audit", "mode", groups["tightened"])


def _latency(name: str, label: str, groups: Groups, members: list[str]) -> Metric:
    family = HistogramMetricFamily(f"paracache_{name}_seconds", "Time before a reply's first byte", labels=[label])
    limits = [*map(str, map(float, LATENCY_BUCKETS)), "+Inf"]
    for member in members:
        counts = accumulate(groups["latency"].get(f"{member}:{bucket}", 0) for bucket in range(len(limits)))
        family.add_metric([member], list(zip(limits, counts, strict=True)), groups["seconds"][member])
    return family


def _counter(name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    return _filled(CounterMetricFamily(f"paracache_{name}", about, labels=[label] if label else []), values)


def _gauge(name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    return _filled(GaugeMetricFamily(f"paracache_{name}", about, labels=[label] if label else []), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, float]) -> Metric:
    for name, value in values.items():
        family.add_metric([name], value)
    return family
