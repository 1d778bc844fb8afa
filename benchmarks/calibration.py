"""Whether `paracache calibrate` keeps its promise, by replaying labelled pairs as traffic."""

from random import Random
from statistics import mean

from benchmarks.common import arguments
from deployments.offline import OfflineMatcher
from paracache.settings import Settings
from pipeline.files.pairs import read_pairs
from pipeline.oversight.calibration import Labelled, calibrate

RUNS = 100
TRIALS = ((0.02, 3000), (0.05, 3000), (0.1, 1000), (0.1, 3000), (0.2, 300), (0.2, 3000))  # budget, labels


def main() -> None:
    pairs = read_pairs([str(arguments(__doc__).parse_args().data / "quora/test.jsonl.gz")])
    offline, traffic = OfflineMatcher(Settings()), []
    for pair, result in zip(pairs, offline.compare([(pair.a, pair.b) for pair in pairs], "strict"), strict=True):
        score = result.judgement.verdict and offline.matcher.serving_score(result.judgement.verdict, "strict")
        traffic.append(Labelled(score, pair.same) if score else None)
    for budget, labels in TRIALS:
        samples = (filter(None, Random(seed).choices(traffic, k=labels)) for seed in range(RUNS))
        thresholds = [found.threshold for sample in samples if (found := calibrate(sample, budget))]
        served = [[row.correct for row in traffic if row and row.score >= threshold] for threshold in thresholds]
        over = sum(1 - mean(hits) > budget for hits in served)
        recall = f"{mean(map(sum, served)) / sum(pair.same for pair in pairs):.0%}" if served else "–"
        print(f"| {budget:.0%} | {labels:,} | {len(thresholds)} | {over} | {recall} |")


if __name__ == "__main__":
    main()
