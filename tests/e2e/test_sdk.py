"""The unmodified OpenAI SDK, through a real `serve run`."""

import base64
import os
import threading

import openai
import pytest
from pydantic import BaseModel

from deployments.warm_job import WORTH_A_CLUSTER
from tests.support.server import content, eventually, outcome, user

TOOL = {"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}


class Note(BaseModel):
    text: str


def create(server, question, **fields):
    raw = server.sdk().chat.completions.with_raw_response.create(
        **{"model": "gpt-test", "messages": [user(question)]} | fields
    )
    return outcome(raw), raw.parse()


def test_the_readme_example_needs_no_key_and_no_upstream(server, upstream):
    first, answer = create(server, "What is the capital of France?", model="local")
    second, cached = create(server, "Which city is France's capital?", model="local")
    assert (first, second, upstream.calls) == ("miss", "semantic", [])
    assert "Paris" in answer.choices[0].message.content
    assert cached == answer


def test_the_local_model_streams_and_keeps_to_limits(server):
    _, plain = create(server, "Count from one to ten.", model="local", max_tokens=5)
    assert (plain.choices[0].finish_reason, plain.usage.completion_tokens) == ("length", 5)
    text = plain.choices[0].message.content
    _, stream = create(server, "Count from one to ten.", model="local", stream=True, stop=text[-3:])
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == text[: text.index(text[-3:])]
    with pytest.raises(openai.BadRequestError, match="tools"):
        create(server, "Hello", model="local", tools=[TOOL])


def test_models_health_and_readiness(server):
    assert [model.id for model in server.sdk().models.list()] == ["gpt-test", "local"]
    assert server.http.get("/healthz").status_code == 200
    assert list(server.stats()["stages"]) == ["Embedder", "Search0", "Search1", "Evaluator", "LLM"]


def test_the_body_goes_upstream_untouched(server, upstream):
    raw = b'{ "messages":[{"content":"caf\\u00e9","role":"user"}],\n "model":"gpt-test", "new_field":1.50 }'
    server.http.post("/v1/chat/completions?api-version=a%2Fb", content=raw, headers={"OpenAI-Project": "p"})
    (call,) = upstream.calls
    assert (call.raw, call.query, call.headers["openai-project"]) == (raw, "api-version=a/b", "p")


@pytest.mark.parametrize("stream", [False, True])
def test_upstream_errors_come_back_untouched_after_one_attempt(server, upstream, stream):
    upstream.then(status=429, headers={"Retry-After": "17"})
    with pytest.raises(openai.RateLimitError) as raised:
        create(server, "Define inertia", stream=stream)
    assert (raised.value.response.headers["retry-after"], raised.value.body["code"], len(upstream.calls)) == (
        "17",
        "no",
        1,
    )


@pytest.mark.parametrize("fields", [{"n": 3}, {"tools": [TOOL], "tool_choice": "required"}])
@pytest.mark.parametrize("streamed_first", [False, True])
def test_one_entry_serves_plain_and_streamed_calls(server, upstream, fields, streamed_first):
    def streamed():
        _, stream = create(server, "Find the tides", stream=True, stream_options={"include_usage": True}, **fields)
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in stream:
            state.handle_chunk(chunk)
        return state.current_completion_snapshot

    def gist(completion):
        messages = [choice.message for choice in completion.choices]
        calls = [(call.id, call.function.arguments) for message in messages for call in message.tool_calls or []]
        return [message.content for message in messages], calls, completion.usage.total_tokens

    def plain():
        return create(server, "Find the tides", **fields)[1]

    first, second = (streamed, plain) if streamed_first else (plain, streamed)
    assert gist(first()) == gist(second()) == gist(first())
    assert len(upstream.calls) == 1


def test_structured_output(server, upstream):
    parse = server.sdk().chat.completions.parse
    notes = [parse(model="gpt-test", messages=[user("Define mass")], response_format=Note) for _ in range(2)]
    assert notes[0].choices[0].message.parsed == notes[1].choices[0].message.parsed
    assert len(upstream.calls) == 1


def test_a_miss_streams_as_it_arrives_and_outlives_its_first_caller(server, upstream):
    hold = threading.Event()
    upstream.then(hold=hold, text="The whole answer.")
    _, stream = create(server, "Explain tides", stream=True)
    assert [next(stream).choices[0].delta.content for _ in range(2)] == [None, "The w"]
    stream.close()
    _, joined = create(server, "Explain tides", stream=True)
    hold.set()
    assert "".join(chunk.choices[0].delta.content or "" for chunk in joined) == "The whole answer."
    assert create(server, "Explain tides")[0] == "exact"
    assert len(upstream.calls) == 1


def test_a_reset_stream_raises_in_the_sdk(server, upstream):
    upstream.then(cut="reset")
    with pytest.raises(openai.APIError, match="upstream"):
        list(create(server, "Explain tides", stream=True)[1])


def test_a_20_mb_image(server, upstream):
    url = "data:image/png;base64," + base64.b64encode(os.urandom(20_000_000)).decode()
    parts = [{"type": "text", "text": "Describe this picture"}, {"type": "image_url", "image_url": {"url": url}}]
    assert [create(server, parts)[0] for _ in range(2)] == ["miss", "exact"]
    assert upstream.calls[0].body["messages"][0]["content"] == parts


def test_an_oversized_request_is_refused(server):
    with pytest.raises(openai.APIStatusError, match="max_request_bytes") as raised:
        create(server, "x" * 65 * 2**20)
    assert raised.value.status_code == 413


def test_neither_keys_nor_prompts_reach_the_logs(server, upstream):
    upstream.then(cut="reset")
    for _ in range(2):
        server.ask("My secret is xylophone", {"Authorization": "Bearer sk-xylophone"})
    logs = [server.folder / "server.log", *server.scratch.glob("ray/session_latest/logs/**/*.*")]
    assert len(logs) > 10
    assert [path.name for path in logs if path.is_file() and b"xylophone" in path.read_bytes()] == []


def test_a_running_server_picks_up_a_warm_up_job(server):
    rows = "".join(f"What does part {number} cost?,{number} pounds\n" for number in range(WORTH_A_CLUSTER))
    (server.folder / "faq.csv").write_text("question,answer\n" + rows)
    result = server.command("warm", "faq.csv")
    assert f"{WORTH_A_CLUSTER:,} stored" in result.stdout, result.stderr
    eventually(
        lambda: server.ask("How much does part 9876 cost?", {"Cache-Control": "only-if-cached"}).status_code == 200
    )
    assert content(server.ask("How much does part 9876 cost?")) == "9876 pounds"
