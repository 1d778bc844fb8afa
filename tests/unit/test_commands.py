import asyncio
import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from deployments import embedder_choice, offline, warm_job
from paracache.cli import app
from paracache.default_config import default_config
from pipeline.errors import ParacacheError
from pipeline.files.pairs import read_pairs
from pipeline.store.management import Management, Selection
from tests.support.server import ROOT, content, outcome, user

NEAR_MISSES = ROOT / "tests/support/near_misses.jsonl"
QUESTION, REWORDED, ANSWER = "How do I request a refund?", "How can I request a refund?", "Write to billing."
NO_STORE = {"Cache-Control": "no-store"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, models):
    monkeypatch.chdir(tmp_path)
    for module in (embedder_choice, offline, warm_job):  # the same real models, loaded once
        monkeypatch.setattr(module, "PackedEmbedder", lambda *_: models.embed)
    monkeypatch.setattr(offline, "load_evaluator", lambda *_: models.evaluator)
    (tmp_path / "faq.csv").write_text(f"Question,Answer\n{QUESTION},{ANSWER}\n")


def run(*arguments, exit_code=0):
    result = CliRunner(env={"COLUMNS": "200"}).invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def stored(database):
    management = Management(database)
    rows = management.rows(list(management.ids(Selection(), None)))
    return [{name: value for name, value in row.items() if name not in ("id", "used_at")} for row in rows]


def test_help_imports_neither_ray_nor_torch():
    code = "import sys, paracache.cli; print({'ray', 'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_init_does_not_overwrite_a_changed_config(tmp_path):
    run("init")
    assert (tmp_path / "config.yaml").read_text() == default_config(sys.platform)
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(ParacacheError, match="--force"):
        run("init")


def test_evaluate_meets_the_near_miss_targets():
    counts = json.loads(run("evaluate", NEAR_MISSES, "--json").stdout)
    english_same = counts["same"] - counts["by_kind"]["other-language"]["same"]
    assert counts["same_hit"] / english_same >= 0.8
    assert counts["different_hit"] / counts["different"] <= 0.02
    assert "question-word" in run("evaluate", NEAR_MISSES, "--mode", "broad").stdout


def test_explain_shows_each_step_and_prints_prompts_as_text():
    shown = run("explain", "Is `[red]\x1b[0m` 15% of 240?", "Is `[blue]` 15% of 340?").stdout
    assert "240 versus 15, 340" in shown
    assert "[red]" in shown
    assert "\x1b" not in shown
    assert "strict: hit" in run("explain", QUESTION, REWORDED).stdout


async def test_a_warmed_faq_answers_any_plain_request_and_no_other(gateway):
    run("warm", "faq.csv")
    for fields in (
        {},
        {"model": "x", "temperature": 1.3, "user": "u", "max_tokens": 99, "stop": "END"},
        {"stream": True},
    ):
        for question in (QUESTION, REWORDED):
            assert content(await gateway.ask(question, {"Authorization": "Bearer any"}, **fields)) == ANSWER
    assert (await gateway.http.post("/cache/lookup", json={"question": REWORDED})).json()["answer"] == ANSWER
    tool = {"type": "function", "function": {"name": "f"}}
    changing = (
        {"tools": [tool]},
        {"response_format": {"type": "json_object"}},
        {"n": 2},
        {"max_tokens": 2},
        {"stop": "bill"},
    )
    for fields in (*changing, {"unknown": 1}):
        assert outcome(await gateway.ask(QUESTION, NO_STORE, **fields)) == "miss"
    for earlier in ({"role": "system", "content": "Reply in French"}, user("Hello")):
        assert outcome(await gateway.ask([earlier, user(QUESTION)], NO_STORE)) == "miss"
    assert outcome(await gateway.ask(QUESTION, {"X-Cache-Namespace": "other"})) == "miss"


@pytest.mark.parametrize(
    ("flags", "served"),
    [
        (["--model", "m"], {"model"}),
        (["--system", "Be brief."], {"system"}),
        (["--any-system"], {"plain", "model", "system"}),
        (["--namespace", "shop"], {"namespace"}),
    ],
)
async def test_flags_narrow_or_widen_the_audience(gateway, flags, served):
    run("warm", "faq.csv", *flags)
    replies = {
        "plain": await gateway.ask(REWORDED),
        "model": await gateway.ask(REWORDED, model="m"),
        "system": await gateway.ask([{"role": "system", "content": "Be brief."}, user(REWORDED)]),
        "namespace": await gateway.ask(REWORDED, {"X-Cache-Namespace": "shop"}),
    }
    assert {name for name, reply in replies.items() if content(reply) == ANSWER} == served


async def test_with_tenants_warm_must_be_told_whose(start, tmp_path, monkeypatch):
    (tmp_path / "keys.yaml").write_text("a: acme\nb: bolt")
    monkeypatch.setenv("PARACACHE_KEYS_FILE", "keys.yaml")
    for flags, named in (([], "--all-tenants"), (["--tenant", "acne"], "no tenant 'acne'")):
        with pytest.raises(ParacacheError, match=named):
            run("warm", "faq.csv", *flags)
    run("warm", "faq.csv", "--tenant", "acme")
    gateway = start(keys={"a": "acme", "b": "bolt"})
    assert [outcome(await gateway.ask(QUESTION, {"api-key": key})) for key in "ab"] == ["exact", "miss"]


def test_bad_rows_are_reported_and_a_second_run_adds_nothing(tmp_path, database):
    (tmp_path / "faq.csv").write_text("q,a\nOne?,1\nTwo?,\nOne?,1\nOne?,other\n,3\nFour?,4\n")
    flags = ("--question-column", "Q", "--answer-column", "a", "--tag", "t", "--ttl", "1h")
    result = run("warm", "faq.csv", *flags, exit_code=1)
    for named in ("line 3: it has no a", "line 5: its question has another answer", "line 6: it has no q"):
        assert named in result.stderr
    assert "6 rows: 2 stored, 0 already there, 1 repeated, 3 bad" in result.stdout
    before = stored(database)
    assert "0 stored, 2 already there" in run("warm", "faq.csv", *flags, exit_code=1).stdout
    assert stored(database) == before
    assert [(row["tags"], round(row["expires_at"] - row["created_at"])) for row in before] == [(["t"], 3600)] * 2


def test_generate_backs_off_and_does_not_pay_twice(tmp_path, upstream, database):
    (tmp_path / "questions.csv").write_text("question\nDefine lift\nDefine drag\nDefine yaw\n")
    upstream.then(status=429, headers={"retry-after-ms": "10"})
    upstream.then(refusal=True)
    command = ("warm", "questions.csv", "--generate", "--generate-model", "m", "--concurrency", 1)
    assert "line 2: the upstream refused" in run(*command, exit_code=1).stderr
    run(*command)
    assert len(upstream.calls) == 5
    assert [row["answer"].decode().endswith(row["question"]) for row in stored(database)] == [True] * 3


@pytest.mark.parametrize("name", ["all.parquet", "all.jsonl"])
async def test_an_export_is_restored_whole(gateway, database, tmp_path, name):
    run("warm", "faq.csv", "--tag", "faq")
    headers = {"X-Cache-Namespace": "shop", "X-Cache-TTL": "500", "Authorization": "Bearer sk"}
    answer = content(await gateway.ask("How do I lock my card?\r\n", headers))
    await gateway.ask([user("q"), {"role": "tool", "content": "result"}], logprobs=True)
    before = stored(database)
    run("export", name)
    assert (tmp_path / name).stat().st_mode & 0o077 == 0
    assert "Deleted 3 entries" in run("purge", "--all").stdout
    run("warm", name)
    assert stored(database) == before
    assert content(await gateway.ask("How can I lock my card?", headers)) == answer


def test_purge_and_stats():
    run("warm", "faq.csv")
    assert QUESTION in run("purge", "--similar-to", REWORDED, "--dry-run").stdout
    assert "Deleted 0" in run("purge", "--older-than", "1h").stdout
    assert json.loads(run("stats", "--json").stdout)["entries"] == 1
    assert "Deleted 1" in run("purge", "--contains", "refund").stdout
    assert "Hit rate" in run("stats").stdout


async def test_calibrate_applies_a_threshold_with_no_restart_or_says_what_it_lacks(gateway, tmp_path):
    rows = [{"a": f"How do I open locker {n}?", "b": f"How can I open locker {n}?", "same": 1} for n in range(40)]
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows * 10)))

    def calibrate(*arguments, exit_code=0):
        return asyncio.to_thread(lambda: json.loads(run("calibrate", "--json", *arguments, exit_code=exit_code).stdout))

    before = (await gateway.admin("GET", "/settings")).json()
    assert (await calibrate(exit_code=1))["more_labels"] == 299
    assert (await calibrate("pairs.jsonl", exit_code=1))["more_labels"] > 250
    await calibrate("pairs.jsonl", "--max-wrong", 0.1, "--dry-run")
    assert (await gateway.admin("GET", "/settings")).json() == before
    found = await calibrate("pairs.jsonl", "--max-wrong", 0.1)
    assert found["hits"] == 40 and found["bound"] <= 0.1
    after = before | {"strict_score": found["threshold"], "max_wrong": 0.1}
    assert (await gateway.admin("GET", "/settings")).json() == after != before


async def test_audited_hits_calibrate_and_are_exported_as_pairs(start):
    gateway = start(audit={"rate": 1})
    for question in (QUESTION, *[REWORDED] * 30):
        await gateway.ask(question)
    for match in (await gateway.admin("GET", "/matches", kind="audit")).json()["matches"]:
        await gateway.admin("POST", f"/matches/{match['id']}", {"correct": True})
    assert "30 of the 30 pairs hit" in run("calibrate", "--max-wrong", 0.1).stdout
    assert "30 pairs" in run("export", "--labels", "labels.parquet").stdout
    assert read_pairs(["labels.parquet"])[0] == (QUESTION, REWORDED, True, "audit")
