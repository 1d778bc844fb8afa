"""The store's counters, as an operator reads them."""

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from pipeline.ledger import SHADOW
from pipeline.store.counters import read_recent_tallies, read_sizes, read_tallies
from pipeline.store.database import Database
from pipeline.store.management import Management
from pipeline.store.matches import count_waiting

OUTCOMES = ("hit", "miss", "bypass")
HISTORY_POINTS = 60
Groups = defaultdict[str, dict[str, float]]


def grouped(tallies: Mapping[str, float]) -> Groups:
    groups: Groups = defaultdict(dict)
    for name, value in sorted(tallies.items()):
        group, _, detail = name.partition(":")
        groups[group][detail] = int(value) if value.is_integer() else round(value, 9)
    return groups


def statistics(database: Database, embedder: str | None = None) -> dict[str, Any]:
    groups, sizes = grouped(read_tallies(database)), read_sizes(database)
    hits, misses, bypasses = (sum(groups[outcome].values()) for outcome in OUTCOMES)
    shadowed = sum(groups[SHADOW].values())
    would_hit = shadowed - groups[SHADOW].get("miss", 0)
    shadow = {"requests": shadowed, "hits": would_hit, "hit_rate": round(would_hit / (shadowed or 1), 4)}
    return sizes | {
        "entries": sizes["entries"] + sizes["warmed_entries"],
        "bytes": sizes["bytes"] + sizes["warmed_bytes"],
        "awaiting_embedding": Management(database).awaiting_embedding(embedder),
        "awaiting_review": count_waiting(database),
        "hits": hits,
        "misses": misses,
        "bypasses": bypasses,
        "hit_rate": round(hits / (hits + misses + bypasses or 1), 4),
        "evictions": groups["evictions"].get("", 0),
        **_savings(groups["saved"]),
        "hits_by_match": groups["hit"],
        "misses_by_reason": groups["miss"],
        "bypasses_by_reason": groups["bypass"],
        "stage_failures": groups["failures"],
        "shadow": shadow | _savings(groups["would-save"]) if shadowed else {},
    }


def history(database: Database, minutes: int) -> list[dict[str, Any]]:
    """Even steps up to now. Hits and savings include those of shadow mode."""
    step = -(-minutes // HISTORY_POINTS)
    last = int(time.time() / 60) // step * step
    starts = range(last - (minutes // step - 1) * step, last + 1, step)
    tallies, points = read_recent_tallies(database, starts[0], step), []
    for start in starts:
        groups = grouped(tallies.get(start, {}))
        counts = {outcome: sum(groups[outcome].values()) for outcome in OUTCOMES}
        saved = {name: groups["saved"].get(name, 0) + groups["would-save"].get(name, 0) for name in _SAVINGS}
        points.append(
            {
                "at": 60 * start,
                "requests": sum(counts.values()),
                "hits": counts["hit"] + sum(groups[SHADOW].values()) - groups[SHADOW].get("miss", 0),
                "hit_ms": _mean_ms(groups, "hit"),
                "miss_ms": _mean_ms(groups, "miss", "bypass"),
                **_savings(saved),
            }
        )
    return points


_SAVINGS = {"tokens": "tokens_saved", "seconds": "upstream_seconds_saved", "money": "money_saved"}


def _savings(saved: Mapping[str, float]) -> dict[str, float]:
    return {shown: round(saved.get(name, 0), 6) for name, shown in _SAVINGS.items()}


def _mean_ms(groups: Groups, *outcomes: str) -> float | None:
    count = sum(value for name, value in groups["latency"].items() if name.partition(":")[0] in outcomes)
    return 1000 * sum(groups["seconds"].get(outcome, 0) for outcome in outcomes) / count if count else None
