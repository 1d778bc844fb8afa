"""What is served, stored and refused, through the routes."""

import asyncio

import pytest

from tests.support.server import content, outcome, user

ASKED, REWORDED = "How do I reset my PIN?", "How can I reset my PIN?"
TOOL = {"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}


def control(value):
    return {"Cache-Control": value}


async def test_an_empty_scope_needs_no_search_and_an_exact_hit_no_stage(gateway):
    first = await gateway.ask(ASKED)
    assert first.headers["x-cache-reason"] == "empty-scope"
    assert gateway.stage_calls == ["embedder"]
    second = await gateway.ask(ASKED)
    assert gateway.stage_calls == ["embedder"]
    assert second.json() == first.json()
    assert [second.headers[name] for name in ("x-cache", "x-cache-match", "age")] == ["hit", "exact", "0"]


async def test_a_verified_wording_is_remembered_but_not_for_exact_mode(gateway):
    answer = content(await gateway.ask(ASKED))
    assert content(await gateway.ask(REWORDED)) == answer
    await gateway.service.writer.flush()
    gateway.stage_calls.clear()
    assert outcome(await gateway.ask(REWORDED)) == "semantic"
    assert gateway.stage_calls == []
    assert outcome(await gateway.ask(REWORDED, {"X-Cache-Mode": "exact"})) == "miss"


async def test_a_tighter_threshold_or_a_new_matcher_takes_effect_on_aliases(gateway):
    await gateway.ask(ASKED)
    await gateway.ask(REWORDED)
    assert (await gateway.stats())["aliases"] == 1
    await gateway.admin("PATCH", "/settings", {"strict_score": 1})
    assert outcome(await gateway.ask(REWORDED, control("no-store"))) == "miss"
    await gateway.admin("PATCH", "/settings", {"strict_score": None})
    gateway.service.matcher.version = "other weights"
    gateway.stage_calls.clear()
    assert outcome(await gateway.ask(REWORDED)) == "semantic"
    assert "evaluator" in gateway.stage_calls


async def test_no_store_reads_but_writes_neither_entry_nor_alias(gateway):
    await gateway.ask(ASKED)
    assert outcome(await gateway.ask(REWORDED, control("no-store"))) == "semantic"
    await gateway.ask("Define torque", control("no-store"))
    stats = await gateway.stats()
    assert (stats["entries"], stats["aliases"]) == (1, 0)


async def test_no_cache_refreshes_the_entry(gateway):
    old = content(await gateway.ask(ASKED))
    fresh = content(await gateway.ask(ASKED, control("no-cache")))
    assert old != fresh == content(await gateway.ask(ASKED)) == content(await gateway.ask(REWORDED))


async def test_only_if_cached_never_calls_the_upstream(gateway, upstream):
    response = await gateway.ask(ASKED, control("only-if-cached"))
    assert (response.status_code, response.json()["error"]["code"], upstream.calls) == (504, "not_cached", [])


async def test_age_limits_and_hits_do_not_renew_the_ttl(gateway):
    await gateway.ask(ASKED, {"X-Cache-TTL": "2"})
    await asyncio.sleep(1.1)
    assert outcome(await gateway.ask(REWORDED, control("max-age=1, no-store"))) == "miss"
    assert outcome(await gateway.ask(REWORDED, control("max-age=60"))) == "semantic"
    await asyncio.sleep(1)
    assert [outcome(await gateway.ask(question, control("no-store"))) for question in (ASKED, REWORDED)] == ["miss"] * 2
    await gateway.service.upkeep.sweep()
    assert (await gateway.stats())["entries"] == 0


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "behaviour",
    [{"status": 500}, {"refusal": True}, {"finish_reason": "content_filter"}, {"cut": "clean"}, {"cut": "reset"}],
)
async def test_errors_refusals_and_cut_replies_are_not_stored(gateway, upstream, behaviour, stream):
    upstream.then(**behaviour)
    await gateway.ask(ASKED, stream=stream)
    assert outcome(await gateway.ask(ASKED)) == "miss"
    assert len(upstream.calls) == 2


async def test_tool_calls_match_only_exactly(gateway):
    tools = {"tools": [TOOL], "tool_choice": "required"}
    assert [outcome(await gateway.ask(question, **tools)) for question in (ASKED, ASKED, REWORDED)] == [
        "miss",
        "exact",
        "miss",
    ]


async def test_long_questions_are_never_cut_and_compared(gateway):
    story = "The pump ran all night and the tank was full by dawn. " * 15
    assert [outcome(await gateway.ask(story + end)) for end in ("Why?", "Why?", "But why?")] == [
        "miss",
        "exact",
        "miss",
    ]


@pytest.mark.parametrize("fault", ["broken", "stalled"])
@pytest.mark.parametrize("stage", ["embedder", "search", "evaluator"])
async def test_a_failed_stage_is_a_counted_miss(start, stage, fault):
    gateway = start(stage_deadline_seconds=0.5)
    await gateway.ask(ASKED)
    getattr(gateway, fault).add(stage)
    response = await gateway.ask(REWORDED)
    assert REWORDED in content(response)
    assert response.headers["x-cache-reason"] == f"{stage}-unavailable"
    assert (await gateway.stats())["stage_failures"][stage] >= 1


async def test_an_entry_made_while_the_embedder_is_down_is_embedded_later(gateway):
    gateway.broken.add("embedder")
    answer = content(await gateway.ask(ASKED))
    assert outcome(await gateway.ask(ASKED)) == "exact"
    assert (await gateway.stats())["awaiting_embedding"] == 1
    gateway.broken.clear()
    assert await gateway.service.upkeep.backfill()
    assert content(await gateway.ask(REWORDED)) == answer


@pytest.mark.parametrize("store_url", ["postgresql", "mariadb"], indirect=True)
async def test_requests_pass_while_the_database_is_stopped_and_hits_return(gateway, database_server, request):
    server = database_server(request.node.callspec.params["store_url"])
    answer = content(await gateway.ask(ASKED))
    server.stop()
    try:
        assert content(await gateway.ask(ASKED)) != answer
    finally:
        server.start()
    assert [content(await gateway.ask(question)) for question in (ASKED, REWORDED)] == [answer] * 2


async def test_requests_pass_while_the_store_is_full(gateway, database, upstream):
    answer = content(await gateway.ask(ASKED))
    with database.writing() as connection:  # SQLite then fails just as on a full disk
        connection.exec_driver_sql("PRAGMA max_page_count = 1")
    upstream.default.text = "long " * 10_000
    assert [outcome(await gateway.ask("Define torque")) for _ in range(2)] == ["miss"] * 2
    assert content(await gateway.ask(REWORDED)) == answer
    assert (await gateway.stats())["stage_failures"] == {"store": 2}


async def test_a_broken_store_lets_requests_through(gateway, database):
    with database.writing() as connection:
        connection.exec_driver_sql("DROP TABLE entries")
    response = await gateway.ask(ASKED)
    assert ASKED in content(response)
    assert response.headers["x-cache-reason"] == "store-unavailable"


@pytest.mark.every_store
async def test_identical_misses_share_one_call_across_forms_and_gateways(start, upstream):
    gateways = [start(), start()]
    upstream.default.delay = 0.3
    replies = await asyncio.gather(*(gateways[n % 2].ask(ASKED, stream=n % 3 == 0) for n in range(30)))
    assert len({content(reply) for reply in replies}) == len(upstream.calls) == 1


async def test_a_shared_error_reaches_all_and_is_not_kept(gateway, upstream):
    upstream.then(status=429, delay=0.3, headers={"Retry-After": "7"})
    replies = await asyncio.gather(*(gateway.ask(ASKED) for _ in range(5)))
    assert {(reply.status_code, reply.headers["retry-after"]) for reply in replies} == {(429, "7")}
    assert (await gateway.ask(ASKED)).status_code == 200
    assert len(upstream.calls) == 2


async def test_a_hung_upstream_is_a_504(start, upstream):
    upstream.then(delay=2)
    response = await start(llm={"timeout_seconds": 0.2}).ask(ASKED)
    assert (response.status_code, response.json()["error"]["code"]) == (504, "upstream_timeout")


async def test_overload_is_a_429(start, upstream):
    gateway = start(gateway={"max_in_flight": 2})
    upstream.default.delay = 0.3
    replies = await asyncio.gather(*(gateway.ask(f"Define word {n}") for n in range(3)))
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert (replies[2].headers["retry-after"], replies[2].json()["error"]["type"]) == ("1", "rate_limit_error")


@pytest.mark.parametrize(
    ("sent", "named"),
    [
        ({"content": b"{"}, "not valid JSON"),
        ({"content": b"[]"}, "JSON object"),
        ({"json": {"messages": [user("q")]}}, "`model`"),
        ({"json": {"model": "m", "messages": []}}, "`messages`"),
        ({"json": {"model": "m", "messages": ["q"]}}, "`messages[0]`"),
        ({"json": {"model": "m", "messages": [user(5)]}}, "`messages[0].content`"),
        ({"json": {"model": "m", "messages": [user("q")], "stream": "yes"}}, "`stream`"),
        (
            {
                "content": b'{"model":"m","messages":[{"role":"user","content":"q"}],"x":'
                + b"[" * 400
                + b"]" * 400
                + b"}"
            },
            "nested",
        ),
        ({"headers": {"X-Cache-Mode": "fuzzy"}}, "X-Cache-Mode"),
        ({"headers": {"X-Cache-TTL": "1h"}}, "X-Cache-TTL"),
        ({"headers": {"X-Cache-Namespace": "n" * 200}}, "X-Cache-Namespace"),
        ({"headers": {"X-Cache-Question": "%ff"}}, "X-Cache-Question"),
        ({"headers": control("max-age=-1")}, "max-age"),
        ({"content": b"x" * 5000}, "max_request_bytes"),
    ],
)
async def test_a_bad_request_is_told_why(start, upstream, sent, named):
    response = await start(max_request_bytes=4000).http.post("/v1/chat/completions", **sent)
    assert response.status_code in (400, 413)
    assert named in response.json()["error"]["message"]
    assert not upstream.calls
