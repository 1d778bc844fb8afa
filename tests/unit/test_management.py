import pytest

from pipeline.store.transaction import transaction
from tests.support.server import content, outcome

pytestmark = pytest.mark.every_store

REFUND = {"question": "How do I request a refund?", "model": "any"}
REWORDED = {**REFUND, "question": "How can I request a refund?"}


async def lookup(gateway, body, headers=None):
    return (await gateway.http.post("/cache/lookup", json=body, headers=headers)).json()


async def test_put_then_get_by_meaning_inside_the_scope(gateway):
    stored = (await gateway.http.post("/cache/entries", json={**REFUND, "answer": "Write to us."})).json()
    found = await lookup(gateway, REWORDED)
    assert (found["answer"], found["entry"], found["match"]) == ("Write to us.", stored["entry"], "semantic")
    for other in (
        {"model": "x"},
        {"system": "x"},
        {"user": "x"},
        {"namespace": "x"},
        {"context": [1]},
        {"mode": "exact"},
    ):
        assert not (await lookup(gateway, REWORDED | other))["hit"]
    assert not (await lookup(gateway, REFUND, {"Authorization": "Bearer other"}))["hit"]


async def test_cache_routes_name_what_is_wrong(gateway):
    for body, named in (
        ({}, "question"),
        ({"question": "q", "promt": 1}, "promt"),
        ({"question": "q", "mode": "x"}, "mode"),
    ):
        assert (await lookup(gateway, body))["error"]["param"] == named
    stale = await gateway.http.post("/cache/entries", json={"question": "What time is it now?", "answer": "Noon"})
    assert stale.json() == {"stored": False, "entry": None, "reason": "present-moment"}


async def test_listing_pages_through_entries(gateway):
    answers = [content(await gateway.ask(f"Define term {number}")) for number in range(3)]
    first = (await gateway.admin("GET", "/entries", limit=2)).json()
    second = (await gateway.admin("GET", "/entries", limit=2, before=first["next"])).json()
    assert [entry["answer"] for entry in first["entries"] + second["entries"]] == answers[::-1]
    assert second["next"] is None


async def test_a_delete_holds_at_once_on_a_gateway_whose_index_is_stale(start):
    ours, other = start(), start()
    await ours.ask(REFUND["question"], {"X-Cache-Tags": "billing, faq"})
    await ours.ask("Define torque")
    assert outcome(await other.ask(REWORDED["question"])) == "semantic"
    await other.service.writer.flush()
    assert (await ours.admin("DELETE", "/entries", tag="billing", dry_run=True)).json() == {"matched": 1, "deleted": 0}
    assert (await ours.admin("DELETE", "/entries", tag="billing")).json() == {"matched": 1, "deleted": 1}
    for body in (REFUND, REWORDED):
        assert outcome(await other.ask(body["question"], {"Cache-Control": "no-store"})) == "miss"
    assert outcome(await other.ask("Define torque")) == "exact"


async def test_deleting_by_meaning_and_by_id(gateway):
    for question in (REFUND["question"], "Define torque"):
        await gateway.ask(question)
    assert (await gateway.admin("DELETE", "/entries", similar_to="How to get a refund")).json()["deleted"] == 1
    entry = (await gateway.ask("Define torque")).headers["x-cache-entry"]
    assert [(await gateway.admin("DELETE", f"/entries/{entry}")).status_code for _ in range(2)] == [200, 404]


async def test_a_delete_with_no_condition_or_a_mistyped_one_is_refused(gateway):
    await gateway.ask("Define torque")
    assert (await gateway.admin("DELETE", "/entries")).status_code == 400
    assert (await gateway.admin("DELETE", "/entries", namespace="", tags="x")).json()["error"]["param"] == "tags"
    assert (await gateway.admin("DELETE", "/entries", all=True)).json()["deleted"] == 1


async def test_stats_add_up_over_gateways(start):
    gateways = start(), start()
    for gateway in gateways * 2:
        await gateway.ask("Define torque")
    await gateways[1].service.writer.flush()
    stats = await gateways[0].stats()
    assert (stats["entries"], stats["hits"], stats["misses"], stats["tokens_saved"]) == (1, 3, 1, 63)
    assert (await gateways[0].admin("GET", "/entries")).json()["entries"][0]["hits"] == 3


async def test_a_live_ttl_reaches_every_gateway(start):
    ours, other = start(), start()
    await ours.admin("PATCH", "/settings", {"ttl_seconds": 60})
    await other.service.upkeep.read_settings()
    await other.ask("Define torque")
    (entry,) = (await ours.admin("GET", "/entries")).json()["entries"]
    assert round(entry["expires_at"] - entry["created_at"]) == 60


async def test_entries_of_another_embedder_are_embedded_again(gateway, database):
    await gateway.ask(REFUND["question"])
    entry = int((await gateway.ask(REFUND["question"])).headers["x-cache-entry"])
    with transaction(database) as changes:
        changes.set_vectors("another", {entry: bytes(64)})
    assert outcome(await gateway.ask(REWORDED["question"], {"Cache-Control": "no-store"})) == "miss"
    assert await gateway.service.upkeep.backfill()
    assert outcome(await gateway.ask(REWORDED["question"])) == "semantic"
