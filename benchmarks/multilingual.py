"""Right and wrong hits of configs/multilingual.yaml, on seeded samples of the test sets."""

from itertools import combinations
from random import Random

from benchmarks.common import arguments
from benchmarks.matching import nearest_others, shares
from deployments.embedder_choice import PackedEmbedder, this_machine
from deployments.offline import OfflineMatcher
from models.training.examples import read_rows
from paracache.settings import read_settings
from pipeline.files.pairs import Pair, read_pairs
from tests.support.server import ROOT

PAIRS = 400


def main() -> None:
    data, settings = arguments(__doc__).parse_args().data, read_settings(ROOT / "configs/multilingual.yaml")
    offline, rng, sets = OfflineMatcher(settings), Random(0), {}
    for language in ("es", "zh", "ko"):
        rows = [row for row in read_rows(data, f"paws_x/{language}") if row["a"] != row["b"]]
        sets[f"paws_x/{language}"] = [Pair(row["a"], row["b"], bool(row["same"])) for row in rng.sample(rows, PAIRS)]
    group = {row["text"]: row["group"] for row in read_rows(data, "parakqc/test")}
    same = [Pair(a, b, True) for a, b in combinations(group, 2) if group[a] == group[b]]
    others = nearest_others(list(group), list(group.values()), PackedEmbedder(settings.embedder, this_machine()))
    sets["parakqc"] = rng.sample(same, PAIRS // 2) + rng.sample(others, PAIRS // 2)
    sets["near_misses"] = read_pairs([str(data / "near_misses.jsonl")])
    for name, pairs in sets.items():
        hits = [result.hit for result in offline.compare([(pair.a, pair.b) for pair in pairs], "strict")]
        count = sum(pair.same for pair in pairs)
        print(f"| {name} | {count} / {len(pairs) - count} | {shares(pairs, hits)} |", flush=True)


if __name__ == "__main__":
    main()
