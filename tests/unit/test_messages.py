import anthropic
import pytest

from pipeline.protocols.messages import MessagesAdapter
from pipeline.warming import Audience
from tests.support.entries import put
from tests.support.server import outcome, user

QUESTION, REWORDED = "How do I reset my PIN?", "How can I reset my PIN?"
THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
TOOL = {"tools": [{"name": "note", "input_schema": {"type": "object"}}], "tool_choice": {"type": "any"}}


def request(question, **fields):
    return {"model": "claude-test", "max_tokens": 2000, "messages": [user(question)], **fields}


async def ask(client, question, **fields):
    raw = await client.messages.with_raw_response.create(**request(question, **fields))
    return outcome(raw), await raw.parse()


async def streamed(client, question, **fields):
    async with client.messages.stream(**request(question, **fields)) as stream:
        return await stream.get_final_message()


@pytest.mark.parametrize("fields", [{}, THINKING, TOOL], ids=["text", "thinking", "tool"])
async def test_one_entry_serves_plain_and_streamed_calls(gateway, upstream, fields):
    client = gateway.anthropic()
    first, (match, plain) = await streamed(client, QUESTION, **fields), await ask(client, QUESTION, **fields)
    again = await streamed(client, QUESTION, **fields)
    assert first.to_dict(exclude_none=True) == plain.to_dict(exclude_none=True) == again.to_dict(exclude_none=True)
    (call,) = upstream.calls
    assert match == "exact" and "sk-ant-test" in str(call.headers) and "anthropic-version" in call.headers
    assert (await ask(client, REWORDED, **fields))[0] == ("miss" if fields is TOOL else "semantic")


async def test_the_scope_has_the_system_prompt_and_end_user_but_no_cache_hint(gateway):
    client = gateway.anthropic()
    await ask(client, QUESTION, system="Be brief.")
    hinted = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    assert (await ask(client, QUESTION, system=hinted))[0] == "exact"
    for change in ({"system": "Be long."}, {"metadata": {"user_id": "u"}}, {"workspace_id": "w"}, {"max_tokens": 9}):
        assert (await ask(client, QUESTION, **{"system": "Be brief."} | change))[0] == "miss"


async def test_server_tools_and_remote_attachments_bypass(gateway):
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    nested = [{"type": "tool_result", "tool_use_id": "toolu_1", "content": [image]}]
    assert (await ask(gateway.anthropic(), nested))[0] == "bypass"
    assert (await ask(gateway.anthropic(), QUESTION, tools=[{"type": "web_search_20250305", "name": "s"}]))[
        0
    ] == "bypass"


async def test_failures_have_anthropics_shape_and_are_not_stored(start, upstream):
    gateway = start(keys={"key-a": "ann"})
    with pytest.raises(anthropic.AuthenticationError) as refused:
        await ask(gateway.anthropic("unknown"), QUESTION)
    assert (refused.value.body["type"], refused.value.body["error"]["type"]) == ("error", "authentication_error")
    with pytest.raises(anthropic.PermissionDeniedError):
        await ask(gateway.anthropic("key-a"), [{"type": "document", "source": {"type": "file", "file_id": "f"}}])
    upstream.then(refusal=True)
    upstream.then(cut="reset")
    await ask(gateway.anthropic("key-a"), QUESTION)
    with pytest.raises(anthropic.APIStatusError, match="upstream"):
        await streamed(gateway.anthropic("key-a"), QUESTION)
    assert (await gateway.stats())["entries"] == 0


async def test_a_warmed_answer_is_served_in_this_apis_form(gateway, database):
    put(database, Audience().entry(QUESTION, "In Settings."))
    assert (await streamed(gateway.anthropic(), QUESTION)).content[0].text == "In Settings."
    assert (await ask(gateway.anthropic(), QUESTION, max_tokens=1))[0] == "miss"


def test_a_replay_assembles_into_its_answer_wherever_it_is_cut():
    adapter = MessagesAdapter()
    answer = adapter.from_text("Olá", "m")
    answer["content"] += [{"type": "redacted_thinking", "data": "x"}, {"type": "text", "text": "a", "citations": [{}]}]
    stream = adapter.events(answer, None)
    for at in range(0, len(stream), 7):
        assembler = adapter.assembler()
        assembler.feed(stream[:at])
        assert not assembler.ended
        assembler.feed(stream[at:])
        assert assembler.ended and assembler.answer() == answer
