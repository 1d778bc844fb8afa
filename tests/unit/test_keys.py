import json
import random

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pipeline.access import Caller
from pipeline.errors import RequestError
from pipeline.exchange import read_exchange
from pipeline.http import Request
from pipeline.keys import PlainRequest, warm_scope
from pipeline.policy import Policy
from pipeline.protocols.chat import ChatAdapter
from pipeline.upstreams import Router, Upstream
from tests.support.server import chat_body, user

scalars = st.none() | st.booleans() | st.integers(-(2**40), 2**40) | st.text(max_size=8)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
)
unknown_names = st.text("xyz_", min_size=1, max_size=6)
questions = st.text(min_size=1)


def exchange(body, headers=None, tenant="t", query="", **policy):
    router = Router([Upstream(name="default", url="http://127.0.0.1/v1")], policy.get("forward_headers", ()))
    request = Request("POST", "/chat/completions", query, headers or {}, json.dumps(body).encode())
    return read_exchange(ChatAdapter(), request, Caller(tenant, {}), router, Policy(**policy))


def scope(*args, **kwargs):
    return exchange(*args, **kwargs).query.scope


def shuffled(value, rng):
    if isinstance(value, dict):
        return {name: shuffled(value[name], rng) for name in rng.sample(list(value), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


@given(questions, st.dictionaries(unknown_names, values), st.integers())
def test_key_order_does_not_matter(question, fields, seed):
    body = chat_body(question, **fields)
    assert exchange(body).query.key == exchange(shuffled(body, random.Random(seed))).query.key


@given(questions, questions)
def test_the_question_is_in_the_key_and_not_in_the_scope(first, second):
    a, b = exchange(chat_body(first)).query, exchange(chat_body(second)).query
    assert a.scope == b.scope
    assert (a.key == b.key) == (first == second)


@given(questions, questions)
def test_a_string_equals_a_single_text_part(system, question):
    def body(wrap):
        return chat_body([{"role": "system", "content": wrap(system)}, user(wrap(question))])

    assert exchange(body(str)).query.key == exchange(body(lambda text: [{"type": "text", "text": text}])).query.key


@given(unknown_names, values, values)
def test_an_unknown_field_separates_entries(name, first, second):
    assume(first != second)
    assert len({scope(chat_body("q", **fields)) for fields in ({}, {name: first}, {name: second})}) == 3


@given(
    st.dictionaries(
        st.sampled_from(["model", "messages", "stream", "n", "stop", "tools", "max_tokens", "modalities"]), values
    )
)
def test_any_body_is_read_or_refused_with_a_4xx(fields):
    try:
        assert len(exchange(chat_body("q") | fields).query.key) == 16
    except RequestError as error:
        assert 400 <= error.status < 500


def test_stored_hashes_do_not_change():
    assert exchange(chat_body("Hello", temperature=0)).query.key.hex() == "9feaa421a44e3e28048a2cf0ba1c3208"
    assert warm_scope(None, "", None, "").hex() == "4189c4df8d404b5678946b05c35cf710"


def test_everything_that_can_change_the_answer_separates_scopes():
    base = chat_body("q")
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    fields = {
        "model": "other",
        "temperature": 0.2,
        "user": "u",
        "safety_identifier": "u",
        "n": 2,
        "seed": 1,
        "tools": [],
    }
    headers = ("x-cache-namespace", "openai-organization", "openai-project", "openai-beta", "x-cache-question")
    scopes = [
        scope(base),
        scope(base, tenant="other"),
        scope(base, query="api-version=2"),
        scope(base, {"x-route": "a"}, forward_headers=["X-Route"]),
        scope(chat_body([{"role": "system", "content": "s"}, user("q")])),
        scope(chat_body([user("s"), user("q")])),
        scope(chat_body([user("q") | {"name": "ann"}])),
        scope(chat_body([user([{"type": "text", "text": "q"}, image])])),
        *(scope(base | {name: value}) for name, value in fields.items()),
        *(scope(base, {name: "a"}) for name in headers),
    ]
    assert len(set(scopes)) == len(scopes)


@pytest.mark.parametrize(
    "fields",
    [
        {"stream": True, "stream_options": {"include_usage": True}},
        {"metadata": {"a": "b"}, "service_tier": "flex", "prompt_cache_key": "k", "store": False},
        {"temperature": 1.0},
    ],
)
def test_fields_with_no_effect_are_left_out(fields):
    assert scope(chat_body("q", temperature=1) | fields) == scope(chat_body("q", temperature=1))


def test_share_across_users_drops_only_the_end_user():
    assert scope(chat_body("q", user="a"), share_across_users=True) == scope(
        chat_body("q", user="b"), share_across_users=True
    )
    assert scope(chat_body("q"), share_across_users=True) != scope(chat_body("q"), tenant="x", share_across_users=True)


def test_a_declared_question_replaces_the_message():
    first, second = (
        exchange(chat_body(f"{context} Why?"), {"x-cache-question": "Why%20caf%C3%A9%3F"}) for context in "ab"
    )
    assert first.query.question == "Why café?"
    assert first.query.key == second.query.key


def test_a_tool_result_is_no_question_and_is_in_the_scope():
    def result(text):
        messages = [user("q"), {"role": "tool", "tool_call_id": "1", "content": text}]
        return exchange(chat_body(messages), {"x-cache-question": "q"}).query

    assert result("a").question == ""
    assert result("a").key != result("b").key


@pytest.mark.parametrize(
    "fields",
    [
        {"store": True},
        {"web_search_options": {}},
        {"modalities": ["text", "audio"]},
        {"tools": [{"type": "web_search"}]},
        {"messages": [user([{"type": "file", "file": {"file_id": "file-1"}}])]},
        {"messages": [user([{"type": "image_url", "image_url": {"url": "https://example.com/webcam.png"}}])]},
    ],
)
def test_stateful_requests_are_recognised(fields):
    assert exchange(chat_body("q") | fields).parsed.stateful
    assert not exchange(chat_body("q")).parsed.stateful


def test_a_warmed_answer_is_not_served_where_a_limit_would_change_it():
    answer = "Refunds take five working days.\nWrite to us."
    assert not PlainRequest("", ("END",), 100).would_change(answer)
    assert PlainRequest("", ("\n",)).would_change(answer)
    assert PlainRequest("", (), 8).would_change(answer)
