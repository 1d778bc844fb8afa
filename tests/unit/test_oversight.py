import json
import re
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from pipeline import sign_in
from pipeline.store.matches import labelled_pairs
from pipeline.warming import Audience
from tests.support.entries import put
from tests.support.server import ADMIN, ADMIN_KEY, ROOT, outcome
from tests.support.traffic import as_tenant, asked, reworded

QUESTION, REWORDED = "How do I reset my PIN?", "How can I reset my PIN?"
KEYS = {"ann": "ann", "bob": "bob"}
EVERY_HIT = {"rate": 1}


async def feedback(gateway, hit, question, correct, tenant="ann"):
    body = {"entry": int(hit.headers["x-cache-entry"]), "question": question, "correct": correct}
    return (await gateway.http.post("/cache/feedback", json=body, headers=as_tenant(tenant))).status_code


async def matches(gateway, kind):
    return (await gateway.admin("GET", "/matches", kind=kind)).json()["matches"]


async def semantic_hits(gateway, how_many):
    for number in range(how_many):
        await gateway.ask(asked(number))
        assert outcome(await gateway.ask(reworded(number))) == "semantic"
    await gateway.service.writer.flush()


async def shared_entry(gateway):
    put(gateway.database, Audience().entry(QUESTION, "In Settings."))
    await gateway.service.upkeep.backfill()


@pytest.mark.every_store
@pytest.mark.parametrize("alias_is_written", [True, False])
async def test_a_pairing_reported_wrong_is_never_served_again(start, database, alias_is_written):
    gateway, look = start(), as_tenant("ann", "no-store")
    await gateway.ask(QUESTION, as_tenant("ann"))
    hit = await gateway.ask(REWORDED, as_tenant("ann"))
    if alias_is_written:
        await gateway.service.writer.flush()
    assert await feedback(gateway, hit, REWORDED, False, "bob") == 404
    assert await feedback(gateway, hit, REWORDED, False) == 200
    assert (await gateway.stats())["aliases"] == 0
    assert labelled_pairs(database, []) == [{"a": QUESTION, "b": REWORDED, "same": False, "kind": "feedback"}]
    await gateway.ask(QUESTION, as_tenant("ann", "no-cache"))  # another entry now holds the same question
    for replica in (gateway, start()):
        assert (await replica.ask(REWORDED.lower(), look)).headers["x-cache-reason"] == "reported-wrong"
        assert outcome(await replica.ask(QUESTION, look)) == "exact"


@pytest.mark.parametrize("question", [QUESTION, REWORDED])
async def test_feedback_on_a_shared_entry_binds_that_tenant_alone(start, question):
    gateway = start(keys=KEYS)
    await shared_entry(gateway)
    assert await feedback(gateway, await gateway.ask(question, as_tenant("ann")), question, False) == 200
    assert [(await gateway.ask(question, as_tenant(who))).headers["x-cache"] for who in KEYS] == ["miss", "hit"]


async def test_an_answer_wrong_for_its_own_question_is_replaced(gateway):
    _, hit = [await gateway.ask(QUESTION, as_tenant("ann")) for _ in range(2)]
    await feedback(gateway, hit, QUESTION, False)
    assert [outcome(await gateway.ask(QUESTION, as_tenant("ann"))) for _ in range(2)] == ["miss", "exact"]


@pytest.mark.every_store
async def test_only_the_random_sample_measures_wrong_hits(start):
    gateway = start(audit=EVERY_HIT)
    await semantic_hits(gateway, 10)
    await gateway.admin("POST", f"/matches/{(await matches(gateway, 'recent'))[0]['id']}", {"correct": False})
    assert (await gateway.stats())["wrong_hits"]["strict"]["judged"] == 0
    for place, match in enumerate(await matches(gateway, "audit")):
        await gateway.admin("POST", f"/matches/{match['id']}", {"correct": place > 0})
    await gateway.admin("DELETE", "/entries", all=True)
    report = (await gateway.stats())["wrong_hits"]["strict"]
    assert (report["judged"], report["share"], report["interval"]) == (
        10,
        0.1,
        pytest.approx([0.00253, 0.44502], abs=1e-5),
    )
    assert (await gateway.admin("GET", "/trade-off")).json()["points"][0]["wrong"] == 0.1
    assert labelled_pairs(gateway.database, []) == []
    assert sum(point["hits"] for point in (await gateway.admin("GET", "/history", minutes=1440)).json()["points"]) == 10


async def test_the_sample_is_taken_at_its_rate_from_aliases_too(start):
    gateway = start(audit={"rate": 0.5})
    await semantic_hits(gateway, 1)
    for _ in range(400):
        await gateway.ask(reworded(0))
    assert 130 < (await gateway.stats())["awaiting_review"] < 270
    assert len(await matches(gateway, "recent")) < 400


async def test_recorded_prompts_obey_no_store_purge_and_retention(start, monkeypatch):
    async def recorded():
        return sorted(match["tenant"] for match in await matches(gateway, "recent") + await matches(gateway, "audit"))

    gateway = start(keys=KEYS, audit=EVERY_HIT)
    await shared_entry(gateway)
    assert outcome(await gateway.ask(REWORDED, as_tenant("ann", "no-store"))) == "semantic"
    assert await recorded() == []
    for tenant in KEYS:
        await gateway.ask(REWORDED, as_tenant(tenant))
    assert await recorded() == ["ann", "ann", "bob", "bob"]
    assert (await gateway.http.delete("/cache/entries?all=true", headers=as_tenant("ann"))).json() == {"deleted": 0}
    assert await recorded() == ["bob", "bob"]
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 86401)
    await gateway.service.upkeep.sweep()
    assert await recorded() == []


async def test_the_judge_keeps_to_its_budget_and_wrong_hits_tighten_the_threshold(start, upstream):
    gateway = start(audit=EVERY_HIT | {"judge": "gpt-judge", "max_judge_calls_a_day": 10})
    await semantic_hits(gateway, 12)
    before = (await gateway.admin("GET", "/settings")).json()["strict_score"]
    upstream.reset()
    upstream.default.text = "Same."
    await gateway.service.auditor.audit()
    assert (await gateway.stats())["wrong_hits"]["strict"] | {"interval": None} == {
        "judged": 8,
        "wrong": 0,
        "share": 0,
        "interval": None,
    }
    assert (await gateway.admin("GET", "/settings")).json()["strict_score"] == before
    assert json.loads(upstream.calls[0].body["messages"][1]["content"]) == {"first": reworded(11), "second": asked(11)}
    upstream.default.text = "DIFFERENT"
    for replica in (gateway, start(audit={"judge": "gpt-judge", "max_judge_calls_a_day": 10})):
        await replica.service.auditor.audit()
    assert (len(upstream.calls), (await gateway.stats())["awaiting_review"]) == (10, 2)
    assert (await gateway.admin("GET", "/settings")).json()["strict_score"] > before


async def test_metrics_sum_all_gateways_and_cover_the_grafana_dashboard(start):
    first, second = start(), start()
    await semantic_hits(first, 2)
    second.broken.add("search")
    await second.ask(reworded(7))
    reply = await second.ask(asked(0))
    assert re.fullmatch(r"store;dur=[\d.]+, total;dur=[\d.]+", reply.headers["server-timing"])
    assert (await second.http.get("/metrics")).status_code == 401
    text = (await second.http.get("/metrics", headers=ADMIN)).text
    families = list(text_string_to_metric_families(text))
    found = {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}
    assert (
        found["paracache_requests_total", "hit", "semantic"] == found["paracache_stage_seconds_count", "evaluator"] == 2
    )
    assert found["paracache_request_seconds_bucket", "+Inf", "hit"] == found["paracache_entries", "cached"] == 3
    assert (found["paracache_saved_tokens_total",], found["paracache_stage_failures_total", "search"]) == (63, 1)
    assert ("paracache_index_lag_changes", "Search0") in found and "locker" not in text
    plotted = set(re.findall(r"paracache_[a-z_]+", (ROOT / "configs/grafana.json").read_text()))
    assert len(plotted) > 10 and {re.sub("_(total|bucket)$", "", name) for name in plotted} <= {
        f.name for f in families
    }


async def test_a_sign_in_link_only_starts_a_session_and_both_expire(gateway, monkeypatch):
    async def call(method, path, token):
        return await gateway.http.request(method, path, headers={"Authorization": f"Bearer {token}"})

    link = sign_in.issue(ADMIN_KEY, "link")
    session = (await call("POST", "/admin/session", link)).json()["token"]
    assert (await call("GET", "/dashboard", session)).status_code == 200
    refused = [("GET", "/admin/stats", link), ("POST", "/admin/session", session), ("GET", "/dashboard", "9.9")]
    assert [(await call(*attempt)).status_code for attempt in refused] == [401] * 3
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 13 * 3600)
    assert (await call("GET", "/admin/stats", session)).status_code == 401
