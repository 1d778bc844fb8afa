"""Warm-up, a million entries in one scope, very many scopes, and churn."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import count, cycle, islice
from multiprocessing import get_context
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import psutil
from sqlalchemy import select

from benchmarks.common import Client, arguments, fresh, hit_times, p50, p99, quora_keys, report, unseen_partners, warm
from deployments.embedder_choice import PackedEmbedder, this_machine
from models.training.examples import read_rows
from paracache.settings import Settings
from pipeline.entries import NewEntry, pack_vector, unpack_vectors
from pipeline.index.replica import SearchReplica
from pipeline.index.snapshot import Snapshots
from pipeline.keys import digest
from pipeline.stages import SearchRequest
from pipeline.store.database import Database
from pipeline.store.feed import Feed
from pipeline.store.schema import vectors
from pipeline.store.transaction import transaction
from pipeline.warming import Audience
from tests.support.server import ADMIN, Server, eventually
from tests.support.upstream import Upstream

WARMED_ROWS = 200_000
ENTRIES = 1_000_000
SCOPES = 200_000
CHURN_CAPACITY = 4000
SOURCES = (
    "quora/train",
    "quora/train_extra",
    "quora/dev",
    "paws_quora/train",
    "clinc150/train",
    "banking77/train",
    "dolly/train",
    "nq_open/train",
)


def real_questions(data: Path) -> list[str]:
    texts = (
        row[side].strip()
        for name in SOURCES
        for row in read_rows(data, name)
        for side in ("a", "b", "text")
        if row.get(side)
    )
    keys = dict.fromkeys(text.strip() for text in quora_keys(data))
    others = [text for text in dict.fromkeys(texts) if text and text not in keys]
    return [*keys, *Random(0).sample(others, WARMED_ROWS - len(keys))]


def warm_up(server: Any, questions: list[str], peer_rows: int) -> None:
    from sentence_transformers import SentenceTransformer

    rate = len(questions) / warm(server, questions)
    model, sample = SentenceTransformer(Settings().embedder.model, device="cpu"), Random(0).sample(questions, peer_rows)
    started = time.perf_counter()
    model.encode(sample)
    theirs = peer_rows / (time.perf_counter() - started)
    report(
        "Warm-up of 200,000 rows, a second",
        f"{rate:,.0f}; sentence-transformers {theirs:,.0f}; {rate / theirs:.1f} times",
    )


def stored_vectors(database: Database, scope: bytes) -> Iterator[tuple[list[int], Any]]:
    with database.reading() as connection:
        rows = connection.execute(select(vectors.c.entry_id, vectors.c.vector).where(vectors.c.scope == scope))
        for page in rows.partitions(20_000):
            yield [row.entry_id for row in page], unpack_vectors([row.vector for row in page])


def add_blends(database: Database, embedder: str, real: Any, audiences: Iterator[Audience], wanted: int) -> None:
    """Entries whose vectors blend two real ones, and so crowd the places where real questions lie."""
    rng, numbers = np.random.default_rng(0), count()
    for start in range(0, wanted, 10_000):
        first, second = real[rng.integers(len(real), size=(2, min(10_000, wanted - start)))]
        blends = first + rng.uniform(0.6, 1, (len(first), 1)) * second
        page: list[NewEntry] = []
        for blend, audience in zip(blends / np.linalg.norm(blends, axis=1, keepdims=True), audiences, strict=False):
            page.append(audience.entry(f"Filler question {next(numbers)}", "Filler answer"))
            page[-1].embedder, page[-1].vector = embedder, pack_vector(blend)
        with transaction(database) as changes:
            changes.put(page)


def shard_statuses(server: Any) -> list[dict[str, int]]:
    return [
        status or {"awaiting_rebuild": 1}
        for name, status in server.stats()["stages"].items()
        if name.startswith("Search")
    ]


def wait_for_snapshots(server: Any) -> None:
    eventually(lambda: all(not s["awaiting_rebuild"] and s["snapshot_seq"] for s in shard_statuses(server)), 900, 1)


def load_shards(folder: Path, embedder: str) -> list[SearchReplica]:
    """The replicas that a restart would load."""
    database = Database(f"sqlite:///{folder}/cache.db")
    feeds = [Feed(database, embedder, shard, 2) for shard in range(2)]
    return [SearchReplica(feed, Snapshots(str(folder / "snapshots"), feed.name)) for feed in feeds]


def _growth_from_loading(folder: Path, embedder: str) -> float:
    before, replicas = psutil.Process().memory_info().rss, load_shards(folder, embedder)
    assert all(replica.shard.size() for replica in replicas)
    return float(psutil.Process().memory_info().rss - before) / 1e9


def index_gigabytes(folder: Path, embedder: str) -> float:
    """In a new process, since this one would reuse memory that it has freed."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_growth_from_loading, folder, embedder).result()


def recall(database: Database, replicas: Sequence[SearchReplica], queries: list[bytes]) -> float:
    scope, matrix = Audience().scope, unpack_vectors(queries)
    best, best_ids = np.full(len(queries), -1.0), np.zeros(len(queries), int)
    for ids, page in stored_vectors(database, scope):
        scores = matrix @ page.T
        best_ids = np.where(scores.max(axis=1) > best, np.array(ids)[scores.argmax(axis=1)], best_ids)
        best = np.maximum(best, scores.max(axis=1))
    requests = [SearchRequest(query, (scope,), 1, 0, 0) for query in queries]
    by_shard = [asyncio.run(replica.search(requests)) for replica in replicas]
    return float(np.mean([max(first + second).entry_id for first, second in zip(*by_shard, strict=True)] == best_ids))


def million(options: Any, upstream_url: str) -> None:
    server, questions = Server(fresh(options.work / "million"), upstream_url), real_questions(options.data)
    warm_up(server, questions, options.peer_rows)
    warm(server, quora_keys(options.data), "--namespace", "small")
    database, embed = Database(f"sqlite:///{server.data}/cache.db"), PackedEmbedder(Settings().embedder, this_machine())
    real = np.concatenate([page for _, page in stored_vectors(database, Audience().scope)])
    add_blends(
        database,
        embed.fingerprint,
        real,
        cycle([Audience(tags=("doomed",)), Audience(), Audience()]),
        ENTRIES - len(real),
    )
    partners, known = unseen_partners(options.data), set(questions)
    partners = [text for text in partners if text not in known]
    with server:
        wait_for_snapshots(server)
    replicas, gigabytes = load_shards(server.data, embed.fingerprint), index_gigabytes(server.data, embed.fingerprint)
    report("Index of 1,000,000 entries", f"{gigabytes:.2f} GB")
    report("Recall@1 against exact search", f"{recall(database, replicas, [v for v in embed(partners) if v]):.3f}")
    started = time.perf_counter()
    with server:
        report("Restart until ready", f"{time.perf_counter() - started:.0f} s")
        hit_times(server.url, partners[-50:])
        small, large = (hit_times(server.url, partners[:700], {"X-Cache-Namespace": name}) for name in ("small", ""))
        report(
            "Semantic hit p50, 1,000,000 and 24,120 entries",
            f"{p50(large):.1f} ms, {p50(small):.1f} ms; {p50(large) / p50(small):.2f} times",
        )
        with ThreadPoolExecutor(1) as pool:
            purge = pool.submit(server.http.delete, "/admin/entries?tag=doomed", headers=ADMIN, timeout=600)
            eventually(lambda: any(status["awaiting_rebuild"] for status in shard_statuses(server)), 600, 0.5)
            purge.result().raise_for_status()
        during, asked = [], cycle(partners[:700])
        while any(status["awaiting_rebuild"] for status in shard_statuses(server)):
            during += hit_times(server.url, islice(asked, 100))
        report(
            "Semantic hit p99, during compaction and usually",
            f"{p99(during):.1f} ms ({len(during):,} hits), {p99(large):.1f} ms",
        )


def many_scopes(options: Any) -> None:
    folder = fresh(options.work / "scopes")
    database, embedder = Database(f"sqlite:///{folder}/cache.db"), digest("any").hex()
    real = np.random.default_rng(0).normal(size=(1000, 384))
    add_blends(database, embedder, real, (Audience(namespace=str(number)) for number in count()), SCOPES)
    report(f"Index of {SCOPES:,} one-entry scopes", f"{index_gigabytes(folder, embedder):.2f} GB")


def churn(options: Any, upstream_url: str) -> None:
    questions = iter(real_questions(options.data))
    with Server(fresh(options.work / "churn"), upstream_url, {"max_entries": CHURN_CAPACITY}) as server:

        def insert(texts: list[str]) -> None:
            client = Client(server.url)
            for text in texts:
                assert client.post("/cache/entries", {"question": text, "answer": text * 10}).outcome == "200"

        for turn in range(1, 11):
            with ThreadPoolExecutor(16) as pool:
                list(pool.map(insert, [list(islice(questions, CHURN_CAPACITY // 16)) for _ in range(16)]))
            memory = sum(
                process.memory_info().rss for name in ("Gateway", "Search") for process in server.replicas(name)
            )
            disk = sum(path.stat().st_size for path in server.data.rglob("*") if path.is_file())
            report(
                f"After {turn} times the capacity",
                f"gateway and shards {memory / 1e6:.0f} MB, disk {disk / 1e6:.1f} MB",
            )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--peer-rows", type=int, default=WARMED_ROWS, help="how many rows sentence-transformers gets")
    parser.add_argument("--parts", nargs="+", default=["scopes", "million", "churn"])
    options, url = parser.parse_args(), Upstream().url
    parts = {
        "scopes": lambda: many_scopes(options),
        "million": lambda: million(options, url),
        "churn": lambda: churn(options, url),
    }
    for part in options.parts:
        parts[part]()


if __name__ == "__main__":
    main()
