import asyncio

import openai
import pytest

from pipeline.store.responses import prune_responses
from pipeline.store.transaction import transaction
from pipeline.warming import Audience
from tests.support.entries import put
from tests.support.server import outcome

QUESTION, REWORDED = "How do I reset my PIN?", "How can I reset my PIN?"
KEYS = {"key-a": "ann", "key-b": "bob"}
TOOL = {"tools": [{"type": "function", "name": "note", "parameters": {}}], "tool_choice": "required"}


async def ask(client, given, **fields):
    raw = await client.responses.with_raw_response.create(model="gpt-test", input=given, **fields)
    return outcome(raw), raw.parse()


async def streamed(client, given, **fields):
    async with client.responses.stream(model="gpt-test", input=given, **fields) as stream:
        events = [event async for event in stream]
        assert [event.sequence_number for event in events] == list(range(len(events)))
        text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
        final = await stream.get_final_response()
    assert text == final.output_text
    return final


@pytest.mark.parametrize("fields", [{}, {"reasoning": {"summary": "auto"}}, TOOL], ids=["text", "reasoning", "tool"])
async def test_one_entry_serves_plain_and_streamed_calls(gateway, upstream, fields):
    def output(response):
        return [
            item.model_dump(include={"type", "summary", "name", "arguments", "call_id"}) for item in response.output
        ]

    client = gateway.openai()
    first = await streamed(client, QUESTION, **fields)
    match, plain = await ask(client, [{"type": "message", "role": "user", "content": QUESTION}], **fields)
    again = await streamed(client, QUESTION, **fields)
    assert (match, len(upstream.calls)) == ("exact", 1)
    assert output(first) == output(plain) == output(again)
    assert first.output_text == plain.output_text == again.output_text
    assert len({first.id, plain.id, again.id}) == 3
    assert (await ask(client, REWORDED, **fields))[0] == ("miss" if fields is TOOL else "semantic")


async def test_one_callers_prompt_and_metadata_never_reach_the_next(start, upstream):
    client = start(share_across_users=True).openai()
    secret = {"metadata": {"ticket": "secret"}, "user": "secret", "prompt_cache_key": "secret"}
    upstream.default.text, upstream.default.delay = "In Settings.", 0.1
    (_, first), (_, joined) = await asyncio.gather(ask(client, QUESTION, **secret), ask(client, QUESTION))
    _, later = await ask(client, REWORDED, metadata={"ticket": "mine"})
    assert len(upstream.calls) == 1
    for reply in (joined.to_json(), later.to_json()):
        assert "secret" not in reply and first.id not in reply and first.output[0].id not in reply
    assert later.metadata == {"ticket": "mine"}
    await ask(client, "And then?", previous_response_id=later.id)
    assert [item["content"] for item in upstream.calls[-1].body["input"][::2]] == [REWORDED, "And then?"]
    assert QUESTION.encode() not in upstream.calls[-1].raw


@pytest.mark.every_store
async def test_a_chain_of_hits_is_expanded_on_any_gateway_for_its_tenant_alone(start, upstream, database):
    client, other = start().openai(), start().openai()
    for _ in range(3):
        _, first = await ask(client, QUESTION, reasoning={"summary": "auto"})
        match, second = await ask(other, "Why?", previous_response_id=first.id)
    assert (match, second.previous_response_id) == ("exact", first.id)
    with transaction(database) as changes:
        changes.remove(range(1, 10))  # as eviction does
    await ask(client, "Really?", previous_response_id=second.id)
    sent = upstream.calls[-1].body
    assert "previous_response_id" not in sent and "_pc_" not in str(sent)
    assert [item["role"] for item in sent["input"]] == ["user", "assistant", "user", "assistant", "user"]
    assert sent["input"][3]["content"][0]["text"] == second.output_text
    with pytest.raises(openai.NotFoundError, match="not found"):
        await ask(start().openai("another"), "Why?", previous_response_id=second.id)
    with transaction(database) as changes:
        prune_responses(changes, 0)
        assert changes.state["response_bytes"] == 0


async def test_the_items_of_a_hit_can_be_sent_back_whole_or_by_reference(gateway, upstream):
    client = gateway.openai()
    for _ in range(2):
        _, hit = await ask(client, QUESTION, reasoning={"summary": "auto"})
    for items in (hit.output, [{"type": "item_reference", "id": item.id} for item in hit.output]):
        await ask(client, [*items, {"role": "user", "content": "Why?"}], extra_headers={"Cache-Control": "no-cache"})
        message, _ = upstream.calls[-1].body["input"]
        assert "id" not in message and message["content"][0]["text"] == hit.output_text


async def test_a_hit_can_be_read_and_deleted_and_goes_with_a_purge(gateway, upstream):
    client = gateway.openai()
    _, (_, one), (_, two), (_, unstored) = [
        await ask(client, q, store=s) for q, s in [(QUESTION, None)] * 3 + [(REWORDED, False)]
    ]
    assert (await client.responses.retrieve(one.id)).output_text == one.output_text
    await client.responses.delete(one.id)
    assert (await client.responses.retrieve(two.id)).id == two.id
    for gone in (one, unstored):
        with pytest.raises(openai.NotFoundError):
            await client.responses.retrieve(gone.id)
    await gateway.admin("DELETE", "/entries", contains="PIN")
    with pytest.raises(openai.NotFoundError):
        await client.responses.retrieve(two.id)
    assert len(upstream.calls) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"previous_response_id": "resp_1"},
        {"store": True},
        {"background": True},
        {"conversation": "conv_1"},
        {"tools": [{"type": "web_search"}]},
        {"given": [{"role": "user", "content": [{"type": "input_image", "image_url": "https://example.com/a.png"}]}]},
        {"given": [{"id": "msg_1"}, {"role": "user", "content": QUESTION}]},
    ],
)
async def test_calls_that_depend_on_upstream_state_bypass(gateway, upstream, fields):
    assert [(await ask(gateway.openai(), **{"given": QUESTION} | fields))[0] for _ in range(2)] == ["bypass"] * 2
    assert (await gateway.stats())["entries"] == 0


async def test_tenants_who_share_a_key_reach_only_their_own_responses(start, upstream):
    gateway = start(keys=KEYS)
    ann, bob = gateway.openai("key-a"), gateway.openai("key-b")
    for mine in ((await ask(ann, QUESTION))[1], await streamed(ann, "Define lift")):
        uses = [
            lambda client, mine=mine: ask(client, "Why?", previous_response_id=mine.id),
            lambda client, mine=mine: ask(client, [{"id": mine.output[0].id}, {"role": "user", "content": "Why?"}]),
            lambda client, mine=mine: client.responses.retrieve(mine.id),
            lambda client, mine=mine: client.responses.input_tokens.count(previous_response_id=mine.id),
        ]
        for use in uses:
            await use(ann)
            calls = len(upstream.calls)
            with pytest.raises(openai.PermissionDeniedError):
                await use(bob)
            assert len(upstream.calls) == calls
    with pytest.raises(openai.PermissionDeniedError):
        await ask(ann, QUESTION, tools=[{"type": "file_search", "vector_store_ids": ["vs_1"]}])


async def test_refusals_and_broken_streams_are_not_stored(gateway, upstream):
    upstream.then(refusal=True)
    upstream.then(cut="reset")
    await ask(gateway.openai(), QUESTION)
    with pytest.raises(openai.APIError, match="upstream"):
        await streamed(gateway.openai(), QUESTION)
    assert (await gateway.stats())["entries"] == 0


async def test_a_warmed_answer_is_served_in_this_apis_form(gateway, database):
    put(database, Audience().entry(QUESTION, "In Settings."))
    assert (await streamed(gateway.openai(), QUESTION)).output_text == "In Settings."
    assert (await ask(gateway.openai(), QUESTION, instructions="Be rude."))[0] == "miss"


@pytest.mark.parametrize("given", [None, 5, [], ["text"], [{"role": "user"}]])
async def test_bad_input_is_named(gateway, given):
    with pytest.raises(openai.BadRequestError, match="input"):
        await ask(gateway.openai(), given)
