"""Every interface that users call, on a small and a large input, on SQLite and on PostgreSQL."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from langchain_core.language_models import FakeListChatModel
from paracache_client import Client as CacheClient
from paracache_client import Scope
from paracache_client.langchain import SemanticCache

from benchmarks.common import CHAT, LOOK_ONLY, Client, arguments, fresh, p50, quora_keys, unseen_partners, warm
from models.training.examples import read_rows
from tests.support.databases import DatabaseServer
from tests.support.server import ADMIN, ROOT, Server, user
from tests.support.upstream import Upstream
from tests.support.wire_formats import embeddings

REPEATS = 30
PROTOCOLS = {
    "Chat": (CHAT, "messages"),
    "Responses": ("/v1/responses", "input"),
    "Messages": ("/v1/messages", "messages"),
}
Rows = Iterator[tuple[str, list[float]]]


def timed(call: Callable[[], object], repeats: int = REPEATS) -> float:
    def once() -> float:
        started = time.perf_counter()
        call()
        return 1000 * (time.perf_counter() - started)

    return p50(once() for _ in range(repeats))


def miss_and_hit(client: Client, path: str, body: dict[str, Any]) -> list[float]:
    bodies = [body | {"model": f"model-{time.time_ns()}"} for _ in range(REPEATS // 3)]
    misses, hits = ([client.post(path, each) for each in bodies] for _ in range(2))
    assert {reply.outcome for reply in hits} == {"exact"} != {reply.outcome for reply in misses}
    return [p50(reply.ms for reply in replies) for replies in (misses, hits)]


def llm_routes(server: Any, history: list[Any], partners: list[str], texts: list[str]) -> Rows:
    client = Client(server.url)
    for name, (path, field) in PROTOCOLS.items():
        for stream in (False, True):
            label = name + ", streamed" * stream
            for size, turns in (("one question", []), ("100 kB", history)):
                body: dict[str, Any] = {field: [*turns, user(texts[0])], "stream": stream}
                yield f"{label}, {size}: miss, exact hit", miss_and_hit(client, path, body)
            bodies = ({"model": "m", field: [user(text)], "stream": stream} for text in partners)
            replies = [client.post(path, body, LOOK_ONLY) for body in bodies]
            yield f"{label}: semantic hit", [p50(reply.ms for reply in replies if reply.outcome == "semantic")]
    for count in (1, 500):
        body = {"input": texts[:count], "encoding_format": "base64"}
        yield f"Embeddings, {count} of 1,536 dimensions: miss, exact hit", miss_and_hit(client, "/v1/embeddings", body)


def cache_routes(server: Any, history: list[Any], question: str) -> Rows:
    http, client = Client(server.url), CacheClient(server.url)
    for size, turns in (("one question", []), ("100 kB", history)):
        asked, scope = {"question": question, "context": turns}, Scope(context=turns)
        calls = (
            partial(http.post, "/cache/entries", asked | {"answer": "A"}),
            partial(http.post, "/cache/lookup", asked),
        )
        yield f"Cache routes, {size}: put, exact hit", [*map(timed, calls)]
        yield (
            f"Client, {size}: put, exact hit",
            [timed(partial(client.store, question, "A", scope)), timed(partial(client.lookup, question, scope))],
        )
        models = (FakeListChatModel(responses=["A"], cache=cache) for cache in (False, SemanticCache(client)))
        without, cached = (timed(partial(model.invoke, [*turns, user(question)])) for model in models)
        yield f"LangChain, {size}: what an exact hit adds to an instant model", [cached - without]


def operator_tools(server: Any) -> Rows:
    def get(path: str) -> None:
        server.http.get(path, headers=ADMIN).raise_for_status()

    def run(command: str) -> None:
        server.command(*command.split()).check_returncode()

    paths = ("stats", "history?minutes=10080", "matches", "entries?contains=zebra")
    figures = [timed(partial(get, path), 5) for path in (*(f"/admin/{path}" for path in paths), "/metrics")]
    yield "Dashboard: statistics, a week's history, matches, a search; metrics", figures
    (server.folder / "one.csv").write_text("question,answer\nHow do I pay?,By card.\n")
    pairs = ROOT / "tests/support/near_misses.jsonl"
    commands = ["--help", "init new.yaml", "dashboard --no-browser", "stats", "purge --contains zebra --dry-run"]
    commands += [
        "export all.parquet",
        "warm one.csv",
        "explain cat dog",
        f"evaluate {pairs}",
        f"calibrate {pairs} --max-wrong 0.5 --dry-run",
    ]
    for command in commands:
        yield f"`paracache {command.split()[0]}`", [timed(partial(run, command), 1)]


def main() -> None:
    options, upstream, postgres = arguments(__doc__).parse_args(), Upstream(), DatabaseServer("postgresql")
    upstream.routes["/embeddings"] = partial(embeddings, embed=lambda inputs: [[0.25] * 1536] * len(inputs))
    texts = [row["text"] for row in read_rows(options.data, "mbpp/test")] * 2
    history = [
        {"role": role, "content": " ".join(texts[at : at + 6])} for at in range(100) for role in ("user", "assistant")
    ]
    assert 90_000 < len(json.dumps(history)) < 120_000
    table = defaultdict(list)
    try:
        for env in ({}, {"PARACACHE_STORE_URL": postgres.new_database()}):
            server = Server(fresh(options.work / "interfaces"), upstream.url, env=env)
            rows = [("`paracache warm`, 24,120 rows", [1000 * warm(server, quora_keys(options.data))])]
            rows.append(("Start-up until ready", [timed(server.start, 1)]))
            try:
                rows += llm_routes(server, history, unseen_partners(options.data)[-80:], texts)
                rows += [*cache_routes(server, history, texts[1]), *operator_tools(server)]
            finally:
                server.kill()
            for name, figures in rows:
                table[name].append(", ".join(f"{ms:,.{int(ms < 10)}f}" for ms in figures))
    finally:
        postgres.close()
    for name, cells in table.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
