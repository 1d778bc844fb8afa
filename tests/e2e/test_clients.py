"""`paracache_client`, LangChain, and the SDKs other than OpenAI's for Python."""

import shutil
import subprocess
import sys
from pathlib import Path

import anthropic
import pytest
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import SystemMessage
from langchain_openai import ChatOpenAI
from paracache_client import Client, ParacacheError, Scope, UnavailableError
from paracache_client.langchain import SemanticCache

from tests.support.databases import program
from tests.support.server import clean_environment, free_port, outcome, user

QUESTION, REWORDED = "How do I reset my PIN?", "How can I reset my PIN?"


def note(text: str):
    """Takes a note."""


@pytest.fixture
def cache(server):
    set_llm_cache(cache := SemanticCache(Client(server.url)))
    yield cache
    set_llm_cache(None)


def test_store_lookup_feedback_and_purge(server):
    client, scope = Client(f"{server.url}/v1", "key-a", namespace="shop"), Scope(model="m", context={"plan": 1})
    entry = client.store(QUESTION, "In Settings.", scope, ttl=60, tags=["faq"])
    hit = client.lookup(REWORDED, scope)
    assert (hit.answer, hit.entry, hit.question, hit.match) == ("In Settings.", entry, QUESTION, "semantic")
    assert client.lookup(REWORDED) is client.lookup(REWORDED, scope, "exact") is None
    client.feedback(entry, REWORDED, correct=False)
    assert client.lookup(REWORDED, scope) is None
    for other in (Client(server.url, "key-b", namespace="shop"), Client(server.url, "key-a")):
        assert other.purge(everything=True) == 0
    assert [client.purge(tag=tag) for tag in ("other", "faq")] == [0, 1]
    with pytest.raises(ParacacheError, match="ttl"):
        client.store(QUESTION, "A", ttl=-1)


def test_an_unreachable_server_is_a_miss_but_no_successful_purge():
    client = Client(f"http://127.0.0.1:{free_port()}")
    assert client.lookup(QUESTION) is client.store(QUESTION, "A") is None
    assert FakeListLLM(responses=["A"], cache=SemanticCache(client)).invoke(QUESTION) == "A"
    with pytest.raises(UnavailableError):
        client.purge(everything=True)


def test_the_client_imports_nothing_heavy():
    code = "import sys, paracache_client; print({'ray', 'torch', 'pipeline', 'langchain_core'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


async def test_langchain_caches_a_chat_model(cache, upstream):
    chat = ChatOpenAI(model="gpt-test", base_url=upstream.url, api_key="k")
    first = chat.invoke(QUESTION)
    assert chat.invoke(REWORDED).content == (await chat.ainvoke(REWORDED)).content == first.content
    follow_ups = [chat.invoke([QUESTION, answer, "Why?"]).content for answer in (first, chat.invoke(QUESTION))]
    assert len(set(follow_ups)) == 1 and len(upstream.calls) == 2
    await chat.ainvoke([SystemMessage("Reply in French."), QUESTION])
    chat.invoke(QUESTION, temperature=0.5)
    assert len(upstream.calls) == 4
    cache.clear()
    assert chat.invoke(QUESTION).content != first.content


def test_langchain_matches_tool_calls_only_exactly_and_keeps_no_refusal(cache, upstream):
    chat = ChatOpenAI(model="gpt-test", base_url=upstream.url, api_key="k")
    first, again, reworded = map(chat.bind_tools([note], tool_choice="required").invoke, (QUESTION, QUESTION, REWORDED))
    assert first.tool_calls == again.tool_calls != reworded.tool_calls
    upstream.then(refusal=True)
    assert [bool(chat.invoke(QUESTION).content) for _ in range(2)] == [False, True]


async def test_langchain_caches_a_plain_model(cache):
    llm = FakeListLLM(responses=["first", "second", "third"])
    assert [llm.invoke(QUESTION), await llm.ainvoke(REWORDED), llm.invoke('["a"]')] == ["first", "first", "second"]


@pytest.mark.parametrize("use_responses_api", [False, True])
def test_chat_openai_through_the_proxy(server, upstream, use_responses_api):
    chat = ChatOpenAI(model="gpt-test", base_url=f"{server.url}/v1", api_key="k", use_responses_api=use_responses_api)
    assert chat.invoke(QUESTION).text == "".join(chunk.text for chunk in chat.stream(REWORDED)) != ""
    assert len(upstream.calls) == 1


def test_anthropics_sdk(server, upstream):
    messages = anthropic.Anthropic(base_url=server.url, api_key="k").messages
    with messages.stream(model="claude-test", max_tokens=99, messages=[user(QUESTION)]) as stream:
        text = stream.get_final_text()
    hit = messages.with_raw_response.create(model="claude-test", max_tokens=99, messages=[user(REWORDED)])
    assert (outcome(hit), hit.parse().content[0].text, len(upstream.calls)) == ("semantic", text, 1)


def test_openais_sdk_for_node(server, upstream, tmp_path):
    shutil.copytree(Path(__file__).parent / "node", tmp_path / "node")
    place = {"cwd": tmp_path / "node", "env": clean_environment(OPENAI_BASE_URL=f"{server.url}/v1", OPENAI_API_KEY="k")}
    subprocess.run([program("npm"), "install", "--no-audit", "--no-fund"], check=True, **place)
    subprocess.run([program("node"), "calls.mjs"], check=True, **place)
    assert [call.path for call in upstream.calls] == ["/chat/completions", "/responses", "/responses", "/embeddings"]
