"""Hits and misses over HTTP at 24,120 entries, beside GPTCache and an empty Serve handler."""

import re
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
from benchmarks.peers import default_peer, milliseconds, tuned_peer
from models.training.examples import read_rows
from tests.support.server import ROOT, Server, chat_body, eventually, user
from tests.support.upstream import Upstream

QUERIES = 600
LOAD_SECONDS = 8


def exact_hits(server: Any) -> None:
    client, questions = Client(server.url), [f"Describe item {number}" for number in range(200)]
    for question in questions:
        client.ask(question, user="exact")
    bodies = [chat_body(question, user="exact") for question in questions]
    ours, empty = ([client.post(path, body) for body in bodies * 5] for path in (CHAT, "/empty"))
    assert {reply.outcome for reply in ours} == {"exact"}
    (rate, _), (empty_rate, _) = (under_load(server.url + path, bodies, {}, LOAD_SECONDS) for path in (CHAT, "/empty"))
    report("Exact hit, p50", f"{p50(r.ms for r in ours):.2f} ms; empty handler {p50(r.ms for r in empty):.2f} ms")
    report("Exact hits a second", f"{rate:,.0f}; empty handler {empty_rate:,.0f}; {rate / empty_rate:.0%}")


def misses(server: Any, upstream: Any, questions: list[str]) -> None:
    through, direct = Client(server.url), Client(upstream.url)
    for name, headers in (("among 24,120 entries", {}), ("in an empty scope", None)):
        replies = [
            through.ask(text, {"X-Cache-Namespace": str(n)} if headers is None else {}, stream=True)
            for n, text in enumerate(questions)
        ]
        ours = p50(reply.first_byte_ms for reply in replies if reply.outcome not in ("exact", "semantic"))
        added = ours - p50(direct.ask(text, stream=True).first_byte_ms for text in questions)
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
    default, tuned = default_peer(options.work), tuned_peer(options.work)
    default_ms = p50(milliseconds(default.getter(keys, default.padded_onnx()), partners[:40]))
    tuned_times = milliseconds(tuned.getter(keys, tuned.model.encode), partners)
    tuned_ms, tuned_rate = p50(tuned_times), 1000 * len(tuned_times) / sum(tuned_times)

    server = Server(fresh(options.work / "speed"), upstream.url, env={"PYTHONPATH": ROOT})
    server.config["applications"].append(
        {"name": "empty", "import_path": "benchmarks.empty_app:app", "route_prefix": "/empty"}
    )
    warm(server, keys)
    with server:
        eventually(lambda: server.http.get("/empty").text == "ok", seconds=60)
        hit_times(server.url, keys[:20] + partners[-50:])
        family = [psutil.Process(server.process.pid), *psutil.Process(server.process.pid).children(recursive=True)]
        report(
            "Memory of all processes (PSS)", f"{sum(process.memory_full_info().pss for process in family) / 1e9:.2f} GB"
        )
        hits = hit_times(server.url, partners)
        report("First-time semantic hit, p50 and p99", f"{p50(hits):.1f} ms, {p99(hits):.1f} ms")
        report("GPTCache default, p50", f"{default_ms:.0f} ms; {default_ms / p50(hits):.1f} times ours")
        report("GPTCache tuned, p50", f"{tuned_ms:.1f} ms; {tuned_ms / p50(hits):.2f} times ours")
        before = cpu_seconds(server)
        rate, share = under_load(server.url + CHAT, list(map(chat_body, partners)), LOOK_ONLY, LOAD_SECONDS)
        report(
            "Semantic look-ups a second, 32 clients",
            f"{rate:.0f}; GPTCache tuned {tuned_rate:.0f}; {rate / tuned_rate:.1f} times",
        )
        report_cpu(server, "one of those look-ups", before, rate * LOAD_SECONDS)
        report("Hit rate idle, and under that load", f"{len(hits) / len(partners):.0%}, {share:.0%}")
        exact_hits(server)
        misses(server, upstream, [row["text"] for row in read_rows(options.data, "nq_open/test")[:200]])
        large_requests(server)


if __name__ == "__main__":
    main()
