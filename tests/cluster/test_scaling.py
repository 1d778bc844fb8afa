"""These run in order: the first deploys the autoscaling that the others use."""

import asyncio
import threading
from contextlib import contextmanager
from itertools import count

import aiohttp

from tests.cluster.conftest import FIXED_SIZES
from tests.cluster.test_faults import semantic_hits_go_on
from tests.support.cluster import STAGES
from tests.support.server import ADMIN, chat_body, content, eventually, outcome
from tests.support.traffic import Traffic, as_tenant, asked, reworded

QUICK = {"upscale_delay_seconds": 1, "downscale_delay_seconds": 2}
# A search takes far less time than a model's batch, so less of one is in flight.
TARGETS = {"gateway": 100, "embedder": 0.5, "search": 0.15, "evaluator": 0.5, "llm": 100}
AUTOSCALING = {
    stage: sizes | QUICK | {"max_replicas": sizes["min_replicas"] + 1, "target_ongoing_requests": TARGETS[stage]}
    for stage, sizes in FIXED_SIZES.items()
}
IDLE = dict.fromkeys(STAGES, 1) | {"Gateway": 2}


def sizes(cluster):
    return {name: len(pids) for name, pids in cluster.running().items()}


@contextmanager
def clients(cluster, how_many, path, bodies, control=None):
    """Gives the replies so far, as (body sent, status, JSON)."""
    replies, stop = [], threading.Event()

    async def client(session):
        while not stop.is_set():
            async with session.post(path, json=(body := next(bodies)), headers=as_tenant("ann", control)) as reply:
                replies.append((body, reply.status, await reply.json(content_type=None)))

    async def run():
        async with aiohttp.ClientSession(cluster.url, connector=aiohttp.TCPConnector(limit=0)) as session:
            await asyncio.gather(*(client(session) for _ in range(how_many)))

    thread = threading.Thread(target=asyncio.run, args=(run(),))
    thread.start()
    try:
        yield replies
    finally:
        stop.set()
        thread.join()


def test_a_live_change_and_a_rolling_update_fail_no_request(cluster):
    old = set().union(*cluster.running().values())
    with Traffic(cluster, clients=1, pause=0.3) as traffic:
        semantic_hits_go_on(traffic)
        cluster.http.patch("/admin/settings", json={"ttl_seconds": 7200}, headers=ADMIN).raise_for_status()
        cluster.args |= AUTOSCALING
        cluster.deploy()
        eventually(lambda: not old & set().union(*cluster.running().values()) and cluster.is_ready(), 240, 1)
        semantic_hits_go_on(traffic)
    assert traffic.failures == traffic.lost() == []


def test_500_slow_misses_scale_gateway_and_llm_alone_and_hold_up_no_hit(cluster, upstream):
    answer = content(cluster.ask(asked(3), as_tenant("ann")))
    eventually(lambda: sizes(cluster) == IDLE, 60, 1)
    upstream.reset()
    upstream.default.hold = release = threading.Event()
    bodies = (chat_body(f"Question {number}") for number in count())
    with clients(cluster, 500, "/v1/chat/completions", bodies, "no-cache, no-store") as replies:
        try:
            eventually(lambda: len(upstream.calls) == 500, 60)
            hits = [cluster.ask(wording(3), as_tenant("ann", "only-if-cached")) for wording in (asked, reworded)]
            assert [(outcome(hit), content(hit)) for hit in hits] == [("exact", answer), ("semantic", answer)]
            eventually(lambda: sizes(cluster) == IDLE | {"Gateway": 3, "LLM": 2}, 120, 1)
            assert replies == []
        finally:
            release.set()
    assert {status for _, status, _ in replies} == {200}
    eventually(lambda: sizes(cluster) == IDLE, 120, 1)


def test_each_matching_stage_scales_with_its_load_and_new_replicas_agree(cluster):
    stored = ({"question": asked(number), "answer": str(number)} for number in count(100))
    with clients(cluster, 8, "/cache/entries", stored) as replies:  # a put needs only the embedder
        eventually(lambda: sizes(cluster) == IDLE | {"Embedder": 2} and len(replies) > 50, 120, 1)
    eventually(lambda: cluster.stats()["awaiting_embedding"] == 0, 60, 1)

    questions = ({"question": reworded(100 + number % 40)} for number in count())
    with clients(cluster, 8, "/cache/lookup", questions, "no-store") as replies:
        eventually(lambda: sizes(cluster)["Search0"] == sizes(cluster)["Evaluator"] == 2, 180, 1)
        scaled = len(replies)
        eventually(lambda: len(replies) > scaled + 200, 60)
    answered = [(body, found) for body, _, found in replies if not str(found["reason"]).endswith("unavailable")]
    assert len(answered) > 200
    assert all(found["hit"] and reworded(found["answer"]) == body["question"] for body, found in answered)
    eventually(lambda: sizes(cluster) == IDLE, 120, 1)
