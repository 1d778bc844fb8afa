"""Post-processors, shadow mode and replay."""

import asyncio
import subprocess
import sys
import time

import pytest

from pipeline.errors import ParacacheError
from pipeline.files import exports
from pipeline.files.tables import read_rows
from pipeline.post_processors import ByTemperature
from pipeline.store.management import Selection
from pipeline.warming import Audience, Warming
from tests.support.server import ROOT, clean_environment, content, outcome

QUESTION, REWORDED = "How do I reset my PIN?", "How can I reset my PIN?"


class Newest:
    def choose(self, answers, temperature):
        return None if len(answers) < 2 else len(answers) - 1


def restore(database, file):
    warming = Warming(database, Audience(), "question", "answer", 10**6, on_bad_row=pytest.fail)
    warming.store([entry for _, entry in warming.pending(read_rows([str(file)], ["question"]))])


def test_a_higher_temperature_makes_another_answer_more_likely():
    chooser = ByTemperature(seed=1)
    picks = [[chooser.choose("abc", temperature) for _ in range(2000)] for temperature in (0, 0.3, 1, 2)]
    first, fresh = ([row.count(pick) for row in picks] for pick in (0, None))
    assert first[0] == 2000 and first == sorted(first, reverse=True) and len(set(first)) == 4
    assert fresh[0] == 0 and fresh == sorted(fresh) and len(set(fresh)) == 4


@pytest.mark.every_store
async def test_an_entry_keeps_several_answers_and_exports_them(start, upstream, database, tmp_path):
    gateway = start(post_processor={"kind": "temperature", "max_answers": 3, "options": {"seed": 1}})
    assert len({content(await gateway.ask(QUESTION, temperature=0)) for _ in range(10)}) == len(upstream.calls) == 1
    replies = [await gateway.ask(QUESTION, temperature=2, stream=n % 2 == 0) for n in range(30)]
    assert len({content(reply) for reply in replies if outcome(reply) == "exact"}) > 2
    assert len(upstream.calls) > 4
    before = await gateway.stats()
    exports.export(database, Selection(), str(tmp_path / "all.parquet"))
    await gateway.admin("DELETE", "/entries", all=True)
    assert (await gateway.stats())["bytes"] == 0
    restore(database, tmp_path / "all.parquet")
    assert sorted(len(row["other_answers"]) for row in gateway.service.management.rows([3, 4])) == [0, 2]
    assert (await gateway.stats())["bytes"] == before["bytes"]


async def test_a_users_own_post_processor(start):
    gateway = start(post_processor=f"{__name__}:Newest")
    replies = [await gateway.ask(question) for question in (QUESTION, QUESTION, QUESTION, REWORDED)]
    assert [outcome(reply) for reply in replies] == ["miss", "bypass", "exact", "semantic"]
    assert content(replies[0]) != content(replies[1]) == content(replies[2]) == content(replies[3])
    with pytest.raises(ParacacheError, match=r"no\.such:Class"):
        start(post_processor="no.such:Class")


async def test_shadow_mode_asks_the_llm_every_time_and_counts_what_it_would_have_served(start, upstream):
    gateway = start(shadow=True, prices={"gpt-*": {"input": 1000, "output": 2000}}, audit={"rate": 1})
    replies = [await gateway.ask(question) for question in (QUESTION, QUESTION, REWORDED, "Define lift")]
    assert [reply.headers["x-cache-shadow"] for reply in replies] == ["miss", "exact", "semantic", "miss"]
    assert len(set(map(content, replies))) == len(upstream.calls) == 4
    stats = await gateway.stats()
    assert (stats["hits"], stats["tokens_saved"], stats["entries"], stats["awaiting_review"]) == (0, 0, 2, 1)
    assert [stats["shadow"][name] for name in ("hit_rate", "tokens_saved", "money_saved")] == [0.5, 42, 0.066]
    for _ in range(2):
        await gateway.openai().embeddings.create(model="m", input="a")
        await gateway.http.post("/cache/entries", json={"question": "Q", "answer": "A"})
        assert not (await gateway.http.post("/cache/lookup", json={"question": "Q"})).json()["hit"]
    assert len(upstream.calls) == 6
    assert content(await start().ask(QUESTION)) == content(replies[0])


async def test_a_recording_replays_weeks_later_with_a_dummy_key(start, upstream, database, tmp_path, monkeypatch):
    async def calls(gateway, key):
        chat = content(await gateway.ask(QUESTION, {"Authorization": f"Bearer {key}"}))
        response = await gateway.openai(key).responses.create(model="m", input=QUESTION)
        vectors = await gateway.openai(f"other-{key}").embeddings.create(model="m", input=["a", "b"])
        return chat, response.output_text, vectors.data

    recording = start()
    recorded = await calls(recording, "real")
    exports.export(database, Selection(), str(tmp_path / "recording.jsonl"))
    await recording.admin("DELETE", "/entries", all=True)
    upstream.reset()
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 60 * 86400)
    restore(database, tmp_path / "recording.jsonl")
    replay = start(replay=True)
    await replay.service.upkeep.sweep()
    assert await calls(replay, "dummy") == recorded
    for missed in (
        await replay.ask("Define lift"),
        await replay.ask("Hi", model="local"),
        await replay.http.get("/v1/files"),
    ):
        assert (missed.status_code, missed.headers["x-should-retry"]) == (504, "false")
        assert "replay mode" in missed.json()["error"]["message"]
    assert (await start(replay=True, keys={"k": "ann"}).ask(QUESTION, {"api-key": "k"})).status_code == 504
    assert upstream.calls == []


async def test_the_documentation_bot_gets_hits_across_users_and_retrieved_text(start, upstream):
    async def outcomes(gateway):
        env = clean_environment(PARACACHE_URL=await gateway.listen())
        command = [sys.executable, "examples/docs_bot.py", "gpt-test"]
        printed = await asyncio.to_thread(subprocess.check_output, command, cwd=ROOT, env=env, text=True)
        return [line.split()[0] for line in printed.splitlines()]

    upstream.default.text = "See the manual."
    assert await outcomes(start()) == ["miss"] * 4
    assert len({call.body["messages"][0]["content"].partition("Question:")[0] for call in upstream.calls}) > 2
    assert await outcomes(start(share_across_users=True)) == ["miss", "hit", "hit", "miss"]
