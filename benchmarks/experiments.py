"""GPTCache's three published experiments and its documentation pairs, through the running service."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from matplotlib import pyplot
from scipy.cluster.hierarchy import DisjointSet

from benchmarks.common import LOOK_ONLY, Client, arguments, fresh, quora_keys, warm
from benchmarks.peers import default_peer, tuned_peer
from models.training.examples import read_rows
from tests.support.server import ROOT, Server
from tests.support.upstream import Upstream

CLIENTS = 8
NEGATIVE_PAIRS = 1000


class Experiment(NamedTuple):
    name: str
    namespace: str
    cached: list[str]
    asked: list[str]


def experiments(data: Path, duplicates: Any) -> Iterator[Experiment]:
    """Fills `duplicates` with the labels: a hit is right if they link the stored question to the one asked."""
    rng, keys = Random(0), quora_keys(data)
    test, docs = read_rows(data, "quora/test"), read_rows(data, "gptcache_docs/test")
    positives = [row for row in test if row["same"]]
    for row in positives + docs:
        duplicates.add(row["a"].strip())
        duplicates.add(row["b"].strip())
        duplicates.merge(row["a"].strip(), row["b"].strip())
    known = set(keys) | {row[side] for row in positives for side in "ab"}
    negatives = [row for row in test if not row["same"]]
    unrelated = sorted({row["b"] for row in negatives} - known)
    partners = [row["b"] for row in rng.sample(positives, 1580)]
    yield Experiment("1: 1,000 partners", "keys", keys, partners[:1000])
    yield Experiment("2: 580 partners, 580 unrelated", "keys", keys, partners[1000:] + rng.sample(unrelated, 580))
    pairs = rng.sample(negatives, NEGATIVE_PAIRS)
    cached = list(dict.fromkeys(row["a"] for row in pairs))
    yield Experiment("3: 1,000 negative pairs", "negatives", cached, [row["b"] for row in pairs])
    yield Experiment(
        "gptcache_docs: 999 partners", "docs", list(dict.fromkeys(row["a"] for row in docs)), [row["b"] for row in docs]
    )


def served(url: str, experiment: Experiment, mode: str) -> list[str | None]:
    headers = {**LOOK_ONLY, "X-Cache-Namespace": experiment.namespace, "X-Cache-Mode": mode}

    def ask(question: str) -> str | None:
        reply = Client(url).ask(question, headers)
        if reply.outcome.endswith("unavailable"):
            raise RuntimeError(reply.outcome)
        return (
            json.loads(reply.body)["choices"][0]["message"]["content"]
            if reply.outcome in ("exact", "semantic")
            else None
        )

    with ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(ask, experiment.asked))


def right_and_wrong(asked: Sequence[str], answers: Sequence[str | None], duplicates: Any) -> tuple[int, int]:
    hits = [(a.strip(), b.strip()) for a, b in zip(asked, answers, strict=True) if b is not None]
    right = sum(a == b or (a in duplicates and b in duplicates and duplicates.connected(a, b)) for a, b in hits)
    return right, len(hits) - right


def plot(results: dict[str, dict[str, tuple[int, int]]]) -> None:
    figure, panels = pyplot.subplots(1, len(results), figsize=(12, 3.4), layout="constrained")
    for panel, (name, by_system) in zip(panels, results.items(), strict=True):
        for (system, (right, wrong)), marker in zip(by_system.items(), "osX^", strict=True):
            panel.scatter(wrong, right, s=80, marker=marker, label=system, clip_on=False)
        panel.set(title=name, xlabel="Wrong hits", xlim=(0, None), ylim=(0, 1000))
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Right hits")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(ROOT / "docs/experiments.png", dpi=110)


def main() -> None:
    options, duplicates = arguments(__doc__).parse_args(), DisjointSet()
    all_of_them = list(experiments(options.data, duplicates))
    peers = {"GPTCache default": default_peer(options.work), "MiniLM cosine ≥ 0.9": tuned_peer(options.work)}
    server, results = Server(fresh(options.work / "experiments"), Upstream().url), {}
    for namespace, cached in {experiment.namespace: experiment.cached for experiment in all_of_them}.items():
        warm(server, cached, "--namespace", namespace)
    with server:
        for experiment in all_of_them:
            answers = {f"Paracache {mode}": served(server.url, experiment, mode) for mode in ("strict", "broad")}
            answers |= {name: peer.answers(experiment.cached, experiment.asked) for name, peer in peers.items()}
            counts = {name: right_and_wrong(experiment.asked, found, duplicates) for name, found in answers.items()}
            print(
                f"| {experiment.name} | {' | '.join(f'{right} / {wrong}' for right, wrong in counts.values())} |",
                flush=True,
            )
            results[experiment.name] = counts
    plot(results)


if __name__ == "__main__":
    main()
