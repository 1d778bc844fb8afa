"""Each fault strikes under `Traffic`, which asserts that no answer is wrong or another tenant's."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.support.cluster import STAGES
from tests.support.server import chat_body, content, end_tree, eventually, outcome, replicas_under
from tests.support.traffic import Traffic, as_tenant, asked, reworded


def semantic_hits_go_on(traffic):
    before = traffic.outcomes["semantic"]
    eventually(lambda: traffic.outcomes["semantic"] >= before + 5, seconds=120)


def test_gateways_share_entries_and_upstream_calls(cluster, upstream):
    def ask(url, question, control=None):
        path = f"{url}/v1/chat/completions"
        return httpx2.post(path, json=chat_body(question), headers=as_tenant("ann", control), timeout=30)

    first, second = cluster.gateway_urls()
    assert all(replicas_under([worker], "") for worker in cluster.nodes[1:])
    answer = content(ask(first, asked(1)))
    assert outcome(ask(second, asked(1))) == "exact"
    time.sleep(1)
    assert content(ask(second, reworded(1), "only-if-cached")) == answer

    upstream.reset()
    upstream.default.delay = 1
    with ThreadPoolExecutor(20) as pool:
        assert len(set(pool.map(lambda url: content(ask(url, asked(2))), [first, second] * 10))) == 1
    assert len(upstream.calls) == 1


@pytest.mark.parametrize("stage", ["Embedder", "Search0", "Evaluator"])
def test_a_killed_stage_fails_no_request(cluster, stage):
    with Traffic(cluster) as traffic:
        semantic_hits_go_on(traffic)
        (replica,) = cluster.replicas(stage)
        replica.kill()
        semantic_hits_go_on(traffic)
    assert replica not in cluster.replicas(stage)
    assert traffic.failures == traffic.lost() == []


def test_a_stalled_stage_fails_no_request(cluster):
    def failures():
        return cluster.stats()["stage_failures"].get("evaluator", 0)

    with Traffic(cluster) as traffic:
        semantic_hits_go_on(traffic)
        (replica,), before = cluster.replicas("Evaluator"), failures()
        replica.suspend()
        try:
            eventually(lambda: failures() > before)
        finally:
            replica.resume()
        semantic_hits_go_on(traffic)
    assert traffic.failures == traffic.lost() == []


def test_a_killed_gateway_and_llm_replica_cost_only_their_requests_in_flight(cluster):
    with Traffic(cluster, clients=2) as traffic:
        for stage in ("Gateway", "LLM"):
            semantic_hits_go_on(traffic)
            cluster.replicas(stage)[0].kill()
        semantic_hits_go_on(traffic)
    assert len(traffic.failures) <= 4, traffic.failures
    assert traffic.lost() == []


def test_requests_pass_through_while_the_database_restarts(cluster, postgres):
    with Traffic(cluster) as traffic:
        semantic_hits_go_on(traffic)
        postgres.stop()
        try:
            before = traffic.outcomes["miss"]
            eventually(lambda: traffic.outcomes["miss"] > before + 20)
        finally:
            postgres.start()
        semantic_hits_go_on(traffic)
    assert traffic.failures == traffic.lost() == []


def test_a_killed_worker_node_loses_nothing(cluster):
    with Traffic(cluster) as traffic:
        semantic_hits_go_on(traffic)
        worker = next(node for node in cluster.nodes[1:] if replicas_under([node], "Search0"))
        gone = {replica.pid for replica in replicas_under([worker], "")}
        end_tree(worker)
        eventually(lambda: all((pids := cluster.running()[name]) and not pids & gone for name in STAGES), 120, 1)
        semantic_hits_go_on(traffic)
    assert traffic.lost() == []
