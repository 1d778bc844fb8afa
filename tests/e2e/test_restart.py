"""What needs a server of its own."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.server import ROOT, Server, content, eventually, outcome
from tests.support.traffic import Traffic

CACHED_ONLY = {"Cache-Control": "only-if-cached"}


def test_kill_9_keeps_every_entry_and_a_restart_can_change_shards_limits_and_gateways(tmp_path, upstream):
    with Server(tmp_path, upstream.url, config=ROOT / "configs/macos.yaml") as server:
        answers = {n: content(server.ask(f"How do I open locker {n}?", stream=n % 2 == 0)) for n in range(30)}
    assert '"entries": 30' in server.command("stats", "--json").stdout

    args = {"max_entries": 10, "search": {"shards": 1}, "gateway": {"min_replicas": 2}}
    with Server(tmp_path, upstream.url, args) as server:
        eventually(lambda: server.stats()["entries"] == 10)
        replies = {n: server.ask(f"How can I open locker {n}?", CACHED_ONLY) for n in answers}
        survivors = {n: content(reply) for n, reply in replies.items() if outcome(reply) == "semantic"}
        assert survivors == {n: answers[n] for n in range(20, 30)}

        assert len(server.replicas("Gateway")) == 2
        upstream.reset()
        upstream.default.delay = 1
        with ThreadPoolExecutor(50) as pool:
            assert len(set(pool.map(lambda _: content(server.ask("Define lift")), range(50)))) == 1
        assert {outcome(server.ask("Define lift")) for _ in range(20)} == {"exact"}
        assert len(upstream.calls) == 1


def test_killing_the_whole_service_during_writes_loses_nothing(tmp_path, upstream):
    server = Server(tmp_path, upstream.url)
    with server, Traffic(server, clients=4, pause=0.01) as traffic:
        eventually(lambda: len(traffic.acknowledged) > 100, seconds=60)
        server.kill()
    assert traffic.failures
    with server:
        assert traffic.lost() == []


def test_without_keys_it_refuses_to_listen_beyond_loopback(tmp_path, upstream):
    server = Server(tmp_path, upstream.url, config=ROOT / "configs/macos.yaml")
    server.config["http_options"]["host"] = "0.0.0.0"
    server.launch()
    try:
        eventually(lambda: "Set PARACACHE_KEYS_FILE, or listen on 127.0.0.1" in server.log(), seconds=180, pause=0.5)
        assert server.ask("Hello").status_code != 200
    finally:
        server.kill()
