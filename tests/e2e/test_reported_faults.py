"""Faults that users of other semantic caches reported. The ones that need a restart are in test_restart.py."""

import time

import pytest

from tests.support.server import content, eventually, outcome, user


def follow_up(river):
    return [user(f"Tell me about the {river}"), {"role": "assistant", "content": "A river."}, user("How long is it?")]


def in_language(language):
    return [{"role": "system", "content": f"Reply in {language}"}, user("Name a fruit")]


def with_image(data):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    return [user([{"type": "text", "text": "What is this?"}, image])]


@pytest.mark.parametrize(
    "questions",
    [
        ["How do I lock my card?", "How do I unlock my card?"],
        ["Should I take this pill with food?", "Should I take this pill without food?"],
        ["Good morning", "Name a prime above 50", "Is it wet in Leeds?"],
        ["绿茶是什么？", "绿茶怎么泡？"],
        ["明天会下雨吗？", "怎么重置密码？"],
        ["Summarise: " + "The pump ran all night. " * 400],
        [follow_up("Nile"), follow_up("Thames")],
        [in_language("French"), in_language("German")],
        [with_image("AAAA"), with_image("BBBB")],
        [[user([{"type": "text", "text": "Define osmosis"}])]],
    ],
)
def test_each_gets_its_own_answer_and_then_hits(server, upstream, questions):
    answers = [content(server.ask(question)) for question in questions]
    assert [content(server.ask(question)) for question in questions] == answers
    assert len(upstream.calls) == len(set(answers)) == len(questions)


@pytest.mark.parametrize("verb", ["lock my card", "reset my PIN"])
def test_a_paraphrase_hits(server, verb):
    answer = content(server.ask(f"How do I {verb}?"))
    reply = server.ask(f"How can I {verb}?")
    assert (outcome(reply), content(reply)) == ("semantic", answer)


def test_a_sum_one_digit_apart_misses_and_shows_why(server):
    server.ask("What is 15% of 240?")
    headers = server.ask("What is 15% of 340?").headers
    assert (headers["x-cache"], headers["x-cache-reason"], float(headers["x-cache-score"])) == (
        "miss",
        "guard-number",
        0,
    )


@pytest.mark.parametrize("first_is_streamed", [False, True])
def test_a_streamed_hit_is_valid(server, upstream, first_is_streamed):
    answer = content(server.ask("List three rivers", stream=first_is_streamed))
    with server.sdk().chat.completions.stream(model="gpt-test", messages=[user("List three rivers")]) as stream:
        own = stream.get_final_completion().choices[0].message.content
    with server.sdk().chat.completions.stream(model="gpt-test", messages=[user("List three rivers")]) as stream:
        assert stream.get_final_completion().choices[0].message.content == own
    assert content(server.ask("List three rivers", stream=True)) == answer
    assert len(upstream.calls) == 2  # the SDK's key is another tenant


def test_an_error_is_not_stored(server, upstream):
    upstream.then(status=429)
    assert server.ask("Define inertia").status_code == 429
    assert "Define inertia" in content(server.ask("Define inertia"))


def test_semantic_hits_do_not_cross_namespaces(server):
    server.ask("What is our refund window?", {"X-Cache-Namespace": "shop-a"})
    for question in ("What is our refund window?", "What's our refund window?"):
        assert outcome(server.ask(question, {"X-Cache-Namespace": "shop-b", "Cache-Control": "no-store"})) == "miss"


def test_the_present_moment_is_not_reused(server, upstream):
    assert [outcome(server.ask("What time is it in Lima right now?")) for _ in range(2)] == ["bypass"] * 2
    assert len(upstream.calls) == 2


def test_the_ttl_is_in_seconds_and_an_unknown_mode_is_an_error(server):
    server.ask("Define torque", {"X-Cache-TTL": "60"})
    time.sleep(2)
    assert server.ask("Define torque").headers["age"] >= "2"
    assert server.ask("Define torque", {"X-Cache-Mode": "semantic"}).status_code == 400


def test_a_dead_embedder_breaks_nothing_and_comes_back(server):
    for replica in server.replicas("Embedder"):
        replica.kill()
    answer = content(server.ask("How do I define entropy?"))
    eventually(lambda: server.stats()["stage_failures"].get("embedder"))
    eventually(lambda: server.is_ready() and not server.stats()["awaiting_embedding"], seconds=120, pause=0.5)
    assert content(server.ask("How can I define entropy?")) == answer
