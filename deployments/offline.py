"""The served decision, run on pairs of questions in this process."""

import asyncio
from collections.abc import Sequence

from deployments.embedder_choice import PackedEmbedder, this_machine
from deployments.evaluator_choice import load_evaluator
from deployments.matching_plan import plan_matching
from deployments.options import MatchingOptions
from pipeline.batching import Batcher
from pipeline.comparison import Comparison, compare
from pipeline.directives import Mode

BATCH = 512


class OfflineMatcher:
    def __init__(self, options: MatchingOptions, uncalibrated: bool = False) -> None:
        plan = plan_matching(options, uncalibrated)
        embedder = PackedEmbedder(options.embedder, this_machine())
        evaluator = load_evaluator(options, this_machine()) if plan.has_evaluator else None

        async def embed(texts: list[str]) -> list[bytes | None]:
            return embedder(texts)

        async def evaluate(pairs: list[tuple[str, str]]) -> list[tuple[float, float] | None]:
            assert evaluator
            return evaluator.predict(pairs)

        self._embed = Batcher("embedder", embed, BATCH, lanes=1, max_waiting=BATCH)
        self.matcher = plan.matcher(Batcher("evaluator", evaluate, BATCH, lanes=1, max_waiting=BATCH))

    def compare(self, pairs: Sequence[tuple[str, str]], mode: Mode) -> list[Comparison]:
        async def run() -> list[Comparison]:
            results: list[Comparison] = []
            for start in range(0, len(pairs), BATCH // 2):
                page = pairs[start : start + BATCH // 2]
                results += await asyncio.gather(*(compare(self.matcher, self._embed, a, b, mode) for a, b in page))
            return results

        return asyncio.run(run())
