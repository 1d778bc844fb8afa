"""What the benchmarks share."""

import argparse
import http.client
import json
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from models.training.examples import read_rows
from tests.support.server import chat_body

CHAT = "/v1/chat/completions"
# No alias is made, so every wording is new each time; and a miss costs no upstream call.
LOOK_ONLY = {"Cache-Control": "no-store, only-if-cached"}


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of public data; see docs/model-card.md")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"), help="a folder for stores and models")
    return parser


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder.resolve()


def quora_keys(data: Path) -> list[str]:
    return [row["text"] for row in read_rows(data, "quora/keys")]


def unseen_partners(data: Path) -> list[str]:
    """Rewordings, from the test split, of questions in `quora/keys`."""
    keys = set(quora_keys(data))
    return list(
        dict.fromkeys(row["b"] for row in read_rows(data, "quora/test") if row["same"] and row["b"] not in keys)
    )


def warm(server: Any, questions: Iterable[str], *flags: str) -> float:
    """Runs `paracache warm` with each question as its own answer, and gives the seconds that it took."""
    path = server.folder / "rows.jsonl"
    path.write_text("".join(json.dumps({"question": text, "answer": text}) + "\n" for text in questions))
    started = time.perf_counter()
    result = server.command("warm", path, *flags)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return time.perf_counter() - started


class Timed(NamedTuple):
    first_byte_ms: float
    ms: float
    outcome: str
    body: bytes


class Client:
    """One kept-alive connection, with less overhead of its own than any SDK."""

    def __init__(self, url: str) -> None:
        self._connection = http.client.HTTPConnection(url.split("/")[2], timeout=600)

    def post(self, path: str, body: object, headers: Mapping[str, str] | None = None) -> Timed:
        raw = json.dumps(body).encode()
        started = time.perf_counter()
        self._connection.request("POST", path, raw, {"Content-Type": "application/json", **(headers or {})})
        response = self._connection.getresponse()
        first = response.read(1)
        first_at = time.perf_counter()
        whole = first + response.read()
        outcome = response.getheader("x-cache-match") or response.getheader("x-cache-reason") or str(response.status)
        return Timed(1000 * (first_at - started), 1000 * (time.perf_counter() - started), outcome, whole)

    def ask(self, question: object, headers: Mapping[str, str] | None = None, **fields: object) -> Timed:
        return self.post(CHAT, chat_body(question, **fields), headers)


def hit_times(url: str, questions: Iterable[str], headers: Mapping[str, str] | None = None) -> list[float]:
    client = Client(url)
    replies = (client.ask(question, {**LOOK_ONLY, **(headers or {})}) for question in questions)
    return [reply.ms for reply in replies if reply.outcome == "semantic"]


def p50(values: Iterable[float]) -> float:
    return statistics.median(values)


def p99(values: Sequence[float]) -> float:
    return statistics.quantiles(values, n=100)[98]


WRK_SCRIPT = """
bodies = {}
for line in io.lines("%s") do bodies[#bodies + 1] = line end
turn = 0
function request()
  turn = turn %% #bodies + 1
  return wrk.format("POST", nil, nil, bodies[turn])
end
"""


def under_load(url: str, bodies: Sequence[object], headers: Mapping[str, str], seconds: int) -> tuple[float, float]:
    """Requests a second from 32 clients, by wrk, and the share of them that got a 200."""
    with tempfile.TemporaryDirectory() as folder:
        lines, script = Path(folder, "bodies"), Path(folder, "script.lua")
        lines.write_text("".join(json.dumps(body) + "\n" for body in bodies))
        script.write_text(WRK_SCRIPT % lines)
        options = [
            f"--header={name}: {value}" for name, value in {"Content-Type": "application/json", **headers}.items()
        ]
        command = ["wrk", "-t1", "-c32", f"-d{seconds}s", "--timeout=10s", f"-s{script}", *options, url]
        output = subprocess.check_output(command, text=True)
    total, rate, failed = (
        re.findall(pattern, output)
        for pattern in (r"(\d+) requests in", r"Requests/sec: +([\d.]+)", r"3xx responses: (\d+)")
    )
    return float(rate[0]), 1 - int(failed[0] if failed else 0) / int(total[0])


def report(name: str, value: str) -> None:
    print(f"| {name} | {value} |", flush=True)
