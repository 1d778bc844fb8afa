"""Embeddings, the routes that pass through, and several upstreams."""

import openai
import pytest

from deployments.environment import Environment
from tests.support.server import outcome
from tests.support.upstream import Upstream
from tests.support.wire_formats import vector_of


async def embed(gateway, given, **fields):
    raw = await gateway.openai().embeddings.with_raw_response.create(model="embed-test", input=given, **fields)
    return outcome(raw), [row.embedding for row in raw.parse().data]


@pytest.mark.every_store
async def test_each_input_is_cached_and_only_new_ones_go_upstream(gateway, upstream):
    texts = [f"text {number}" for number in range(300)]
    assert await embed(gateway, texts[:200]) == ("miss", [*map(vector_of, texts[:200])])
    mixed = [*texts[::-1], texts[250]]
    assert await embed(gateway, mixed, encoding_format="float") == ("miss", [*map(vector_of, mixed)])
    assert sorted(upstream.calls[1].body["input"]) == texts[200:]
    assert await embed(gateway, texts) == ("exact", [*map(vector_of, texts)])
    assert await embed(gateway, texts[7]) == ("exact", [vector_of(texts[7])])
    assert len(upstream.calls) == 2 and gateway.stage_calls == []


async def test_embeddings_match_only_exactly(gateway):
    await embed(gateway, [[1, 2]])
    assert await embed(gateway, [1, 2]) == ("exact", [vector_of([1, 2])])
    for given, fields in (("[1,2]", {}), ([1, 2], {"dimensions": 4}), ("Hello", {}), ("hello", {})):
        assert await embed(gateway, given, **fields) == ("miss", [vector_of(given, **fields)])


async def test_an_upstream_error_comes_back_and_stores_nothing(gateway, upstream):
    await embed(gateway, "a")
    upstream.then(status=429)
    with pytest.raises(openai.RateLimitError, match="The upstream says no"):
        await embed(gateway, ["a", "b"])
    assert (await gateway.stats())["entries"] == 1


@pytest.mark.parametrize("given", [None, [], ["a", [1]], [1.5], ["a"] * 2049])
async def test_bad_embedding_input_is_named(gateway, given):
    with pytest.raises(openai.BadRequestError, match="input"):
        await embed(gateway, given)


async def test_other_routes_pass_through_untouched_and_uncached(gateway, upstream):
    client = gateway.openai()
    await client.files.create(file=("a.bin", b"\xff\x00bytes"), purpose="batch")
    for _ in range(2):
        raw = await client.batches.with_raw_response.retrieve("batch_1", extra_query={"a": "b c"})
    upload, _, read = upstream.calls
    assert b"\xff\x00bytes" in upload.raw and upload.headers["content-type"].startswith("multipart/form-data; boundary")
    assert (read.method, read.path, read.query, outcome(raw)) == ("GET", "/batches/batch_1", "a=b c", "bypass")
    assert read.headers["authorization"] == "Bearer sk-test"


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "/moderations", {"input": "a"}, 200),
        ("GET", "/models/gpt-test", None, 200),
        ("GET", "/files", None, 403),
        ("GET", "/chat/completions", None, 403),
        ("GET", "/responses/resp_1", None, 403),
        ("POST", "/responses/", {"previous_response_id": "resp_1"}, 403),
        ("POST", "/some/new/route", {}, 403),
        ("POST", "/images/edits", {"images": [{"file_id": "f"}]}, 403),
        ("GET", "/models/%2e%2e/files", None, 404),
    ],
)
async def test_tenants_who_share_a_key_get_only_stateless_routes(start, upstream, method, path, body, status):
    http = start(keys={"key-a": "ann"}).http
    assert (await http.request(method, f"/v1{path}", json=body)).status_code == 401
    assert (await http.request(method, f"/v1{path}", json=body, headers={"api-key": "key-a"})).status_code == status
    assert len(upstream.calls) == (status == 200)


async def test_the_model_name_picks_the_upstream_and_each_key_goes_only_to_its_own(start, upstream, monkeypatch):
    monkeypatch.setenv("AZURE_KEY", "azure-secret")
    monkeypatch.setenv("OPENAI_API_KEY", "openai-secret")
    azure, ollama = Upstream(), Upstream()
    gateway = start(
        upstreams=[
            {"name": "azure", "url": azure.url, "models": "eu-*", "key_env": "AZURE_KEY", "key_header": "api-key"},
            {"name": "ollama", "url": ollama.url, "models": ["llama*", "gpt-test"]},
        ]
    )
    await gateway.ask("Hello", {"Authorization": "Bearer mine"}, model="eu-gpt")
    await gateway.ask("Hello", model="llama3")
    await gateway.ask("Hello", model="gpt-5")
    await gateway.openai().audio.transcriptions.create(model="eu-whisper", file=b"sound")
    keys = [
        [(c.headers.get("authorization"), c.headers.get("api-key")) for c in u.calls] for u in (azure, ollama, upstream)
    ]
    assert keys == [[(None, "azure-secret")] * 2, [(None, None)], [("Bearer openai-secret", None)]]
    assert [model.id for model in (await gateway.openai().models.list()).data] == ["gpt-test", "gpt-test", "local"]
    assert "authorization" not in ollama.calls[-1].headers
    azure.close()
    ollama.close()


def test_messages_go_to_anthropic_only_if_no_upstream_was_named(monkeypatch, upstream):
    *_, named = Environment().upstreams([])
    assert (named.url, named.key_env) == (upstream.url, ("PARACACHE_UPSTREAM_KEY",))
    monkeypatch.delenv("PARACACHE_UPSTREAM_URL")
    *_, default = Environment().upstreams([])
    assert (default.url, default.key_env) == ("https://api.anthropic.com/v1", ("ANTHROPIC_API_KEY",))
