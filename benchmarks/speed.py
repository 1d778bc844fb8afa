"""Hits and misses over HTTP at 24,120 entries, beside GPTCache and an empty Serve handler."""

import re
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.common import (
    CHAT,
    LOOK_ONLY,
    Client,
    arguments,
    fresh,
    hit_times,
    p50,
    p99,
    quora_keys,
    report,
    under_load,
    unseen_partners,
    warm,
)
from benchmarks.oversight_cost import oversight_seconds
from benchmarks.peers import TwoProcesses, default_peer, milliseconds, tuned_peer
from models.training.examples import read_rows
from pipeline.store.transaction import pages
from tests.support.server import ROOT, Server, chat_body, eventually, user
from tests.support.upstream import Upstream

QUERIES = 600
LOAD_SECONDS = 7
ROUNDS = 4


def exact_hits(server: Any) -> float:
    """Gives the seconds of a gateway's time that one takes."""
    client, questions = Client(server.url), [f"Describe item {number}" for number in range(200)]
    for question in questions:
        client.ask(question, user="exact")
    bodies, paths = [chat_body(question, user="exact") for question in questions], (CHAT, "/empty")
    ours, empty = zip(*([client.post(path, body) for path in paths] for body in bodies * 5), strict=True)
    assert {reply.outcome for reply in ours} == {"exact"}
    rounds = [[under_load(server.url + path, bodies, {}, 2)[0] for path in paths] for _ in range(3 * ROUNDS)]
    rate, empty_rate = map(statistics.mean, zip(*rounds, strict=True))
    report("Exact hit, p50", f"{p50(r.ms for r in ours):.2f} ms; empty handler {p50(r.ms for r in empty):.2f} ms")
    report("Exact hits a second", f"{rate:,.0f}; empty handler {empty_rate:,.0f}; {rate / empty_rate:.0%}")
    return float(1 / rate)


def processes(server: Any) -> list[Any]:
    return [psutil.Process(server.process.pid), *psutil.Process(server.process.pid).children(recursive=True)]


@contextmanager
def paused(server: Any) -> Iterator[None]:
    """Gives a peer both cores to itself. Keep it short, or Ray takes its own processes for dead."""
    family = processes(server)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.suspend()
    try:
        yield
    finally:
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.resume()
    time.sleep(0.5)  # until Ray has caught up, and the peer's threads have stopped spinning


def semantic_hits(server: Any, keys: list[str], partners: list[str], work: Path) -> None:
    """The machine's speed drifts, so each contestant gets short turns."""
    default, tuned = default_peer(work), tuned_peer(work)
    slow, quick = default.getter(keys, default.padded_onnx()), tuned.getter(keys, tuned.model.encode)
    hits, slow_ms, quick_ms = [], [], []
    for turn in pages(partners, 40):
        hits += hit_times(server.url, turn)
        with paused(server):
            quick_ms += milliseconds(quick, turn)
            slow_ms += milliseconds(slow, turn[:2])
    report("First-time semantic hit, p50 and p99", f"{p50(hits):.1f} ms, {p99(hits):.1f} ms")
    report("GPTCache default, p50", f"{p50(slow_ms):.0f} ms; {p50(slow_ms) / p50(hits):.1f} times ours")
    report("GPTCache tuned, p50", f"{p50(quick_ms):.1f} ms; {p50(quick_ms) / p50(hits):.2f} times ours")
    before, rounds = cpu_seconds(server), []
    with TwoProcesses(work, keys) as two:
        for _ in range(ROUNDS):
            rate, share = under_load(server.url + CHAT, list(map(chat_body, partners)), LOOK_ONLY, LOAD_SECONDS)
            with paused(server):
                alone = 1000 / statistics.mean(milliseconds(quick, partners[:120]))
            with paused(server):
                rounds.append((rate, share, alone, two.rate(partners[:100])))
    rate, share, alone, paired = map(statistics.mean, zip(*rounds, strict=True))
    report("Semantic look-ups a second, 32 clients", f"{rate:.0f}")
    report("GPTCache tuned", f"{alone:.0f}; ours is {rate / alone:.1f} times that")
    report("GPTCache tuned, as two processes", f"{paired:.0f}; ours is {rate / paired:.1f} times that")
    report_cpu(server, "one of those look-ups", before, rate * LOAD_SECONDS * ROUNDS)
    report("Hit rate idle, and under that load", f"{len(hits) / len(partners):.0%}, {share:.0%}")


def misses(server: Any, upstream: Any, questions: list[str]) -> None:
    through, direct = Client(server.url), Client(upstream.url)
    for name, headers in (("among 24,120 entries", {}), ("in an empty scope", None)):
        replies = [
            through.ask(text, {"X-Cache-Namespace": str(n)} if headers is None else {}, stream=True)
            for n, text in enumerate(questions)
        ]
        missed = [reply.first_byte_ms for reply in replies if reply.outcome not in ("exact", "semantic")]
        added = p50(missed) - p50(direct.ask(text, stream=True).first_byte_ms for text in questions)
        report(f"Delay added to a miss's first token, {name}, p50", f"{added:.1f} ms")
    before = cpu_seconds(server)
    for number, text in enumerate(questions):
        through.ask(text, {"X-Cache-Namespace": f"cost-{number}"})
    report_cpu(server, "a plain miss in an empty scope", before, len(questions))
    upstream.default.text, upstream.default.pace = "word " * 1000, 0.002
    ours, theirs = (client.ask("Write at length", stream=True).ms for client in (through, direct))
    report("A miss of 1,000 paced chunks", f"{ours:,.0f} ms; directly {theirs:,.0f} ms")
    upstream.reset()


def large_requests(server: Any) -> None:
    turn = [user("Tell me more. " * 35), {"role": "assistant", "content": "There is more. " * 34}]
    bodies = {f"{turns:,} kB conversation": [*turn * turns, user("And then?")] for turns in (10, 100, 1000)}
    for megabytes in (2, 20):
        image = {
            "type": "image_url",
            "image_url": {"url": "data:image/png;base64," + "AAAA" * (megabytes * 10**6 // 3)},
        }
        bodies[f"{megabytes} MB image"] = [user([{"type": "text", "text": "What is this?"}, image])]
    client, gateway = Client(server.url), server.replicas("Gateway")[0]
    for name, messages in bodies.items():
        miss, *hits = (client.ask(messages).ms for _ in range(12))
        peak_kb = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{gateway.pid}/status").read_text())[0]
        report(
            f"{name}: miss, exact hit, gateway's peak memory",
            f"{miss:.0f} ms, {p50(hits):.1f} ms, {int(peak_kb) / 1000:.0f} MB",
        )


def cpu_seconds(server: Any) -> dict[str, float]:
    stages = ("Gateway", "Embedder", "Search", "Evaluator", "LLM")
    return {stage: sum(sum(replica.cpu_times()[:2]) for replica in server.replicas(stage)) for stage in stages}


def report_cpu(server: Any, name: str, before: dict[str, float], requests: float) -> None:
    costs = (f"{stage} {1000 * (now - before[stage]) / requests:.2f}" for stage, now in cpu_seconds(server).items())
    report(f"CPU ms for {name}", ", ".join(costs))


def main() -> None:
    options = arguments(__doc__).parse_args()
    keys, partners, upstream = quora_keys(options.data), unseen_partners(options.data)[:QUERIES], Upstream()
    server = Server(fresh(options.work / "speed"), upstream.url, env={"PYTHONPATH": ROOT})
    server.config["applications"].append(
        {"name": "empty", "import_path": "benchmarks.empty_app:app", "route_prefix": "/empty"}
    )
    warm(server, keys)
    with server:
        eventually(lambda: server.http.get("/empty").text == "ok", seconds=60)
        hit_times(server.url, keys[:20] + partners[-50:])
        pss = sum(process.memory_full_info().pss for process in processes(server))
        report("Memory of all processes (PSS), with the empty handler", f"{pss / 1e9:.2f} GB")
        semantic_hits(server, keys, partners, options.work)
        cost = exact_hits(server)
        for match, seconds in oversight_seconds(fresh(options.work / "oversight")).items():
            report(f"Oversight's cost on {match}", f"{1e6 * seconds:.0f} µs; {seconds / cost:.1%} of an exact hit's")
        misses(server, upstream, [row["text"] for row in read_rows(options.data, "nq_open/test")[:200]])
        large_requests(server)


if __name__ == "__main__":
    main()
