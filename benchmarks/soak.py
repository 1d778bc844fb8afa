"""Checked, mixed traffic against a small cache, so that entries are evicted throughout."""

import argparse
import time
from pathlib import Path

from benchmarks.common import fresh, report
from tests.support.server import Server
from tests.support.traffic import Traffic
from tests.support.upstream import Upstream

STAGES = ("Gateway", "Embedder", "Search", "Evaluator", "LLM")
REPORTS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    server = Server(fresh(options.work / "soak"), Upstream().url, {"max_entries": 500})
    with server, Traffic(server, clients=1, pause=0.4) as traffic:
        for turn in range(1, REPORTS + 1):
            time.sleep(60 * options.minutes / REPORTS)
            memory = {stage: sum(replica.memory_info().rss for replica in server.replicas(stage)) for stage in STAGES}
            report(
                f"Minute {options.minutes * turn / REPORTS:g}, MB",
                ", ".join(f"{s} {size / 1e6:.0f}" for s, size in memory.items()),
            )
    report("Requests", f"{dict(traffic.outcomes)}, {len(traffic.failures)} failed, {len(traffic.wrong)} wrong")


if __name__ == "__main__":
    main()
