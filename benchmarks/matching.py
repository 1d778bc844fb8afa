"""Right and wrong hits on the labelled test sets, by the decision that `paracache evaluate` runs."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.common import arguments
from deployments.embedder_choice import PackedEmbedder, this_machine
from deployments.offline import OfflineMatcher
from models.training.examples import detokenize, read_rows
from models.verifier import SHIPPED, AlbertVerifier
from paracache.settings import Settings
from pipeline.comparison import Comparison
from pipeline.entries import unpack_vectors
from pipeline.files.pairs import Pair, read_pairs
from pipeline.matching import Matcher

PARITY_PAIRS = 1500
SAME_GROUP_PAIRS = 1500


def nearest_others(texts: Sequence[str], groups: Sequence[object], embed: PackedEmbedder) -> list[Pair]:
    """Each text with its nearest in another group."""
    packed = embed(texts)
    size = max(len(vector or b"") for vector in packed)
    vectors = unpack_vectors([vector or bytes(size) for vector in packed])
    similarities = np.where(np.array(groups)[:, None] == np.array(groups), -1, vectors @ vectors.T)
    return [Pair(texts[row], texts[other], False) for row, other in enumerate(similarities.argmax(axis=1))]


def test_sets(data: Path) -> Iterator[tuple[str, list[Pair]]]:
    def pairs(name: str) -> list[Pair]:
        return read_pairs([str(data / name)])

    embed = PackedEmbedder(Settings().embedder, this_machine())
    yield (
        "near_misses",
        [pair for pair in pairs("near_misses.jsonl") if not (pair.same and pair.kind == "other-language")],
    )
    yield "quora/test", pairs("quora/test.jsonl.gz")
    yield (
        "paws_quora/test",
        [Pair(detokenize(a), detokenize(b), same) for a, b, same, _ in pairs("paws_quora/test.jsonl.gz")],
    )
    faq = {row["text"]: row["group"] for row in read_rows(data, "stackfaq/test")}
    same = Random(0).sample([Pair(a, b, True) for a, b in combinations(faq, 2) if faq[a] == faq[b]], SAME_GROUP_PAIRS)
    yield "stackfaq", same + nearest_others(list(faq), list(faq.values()), embed)
    for name in ("mbpp", "nq_open", "self_instruct"):
        prompts = list(dict.fromkeys(row["text"] for row in read_rows(data, f"{name}/test")))
        yield f"{name}/test", nearest_others(prompts, range(len(prompts)), embed)
    for language in ("es", "zh", "ko"):
        rows = read_rows(data, f"paws_x/{language}")
        yield (
            f"paws_x/{language}",
            [Pair(row["a"], row["b"], False) for row in rows if not row["same"] and row["a"] != row["b"]],
        )


def shares(pairs: Sequence[Pair], hits: Sequence[bool]) -> str:
    by_label = ([hit for pair, hit in zip(pairs, hits, strict=True) if pair.same == same] for same in (True, False))
    return " / ".join(f"{np.mean(found):.1%}" if found else "–" for found in by_label)


def strict_hit(matcher: Matcher, broad: Comparison) -> bool:
    """What strict serves, broad serves too, so one run scores both."""
    verdict = broad.judgement.verdict
    return broad.hit and (verdict is None or matcher.weigh(verdict, "strict").refusal is None)


def main() -> None:
    offline, judged = OfflineMatcher(Settings()), []
    for name, pairs in test_sets(arguments(__doc__).parse_args().data):
        results = offline.compare([(pair.a, pair.b) for pair in pairs], "broad")
        modes = [strict_hit(offline.matcher, result) for result in results], [result.hit for result in results]
        same = sum(pair.same for pair in pairs)
        print(
            f"| {name} | {same:,} / {len(pairs) - same:,} | {' | '.join(shares(pairs, hits) for hits in modes)} |",
            flush=True,
        )
        judged += [
            (pair, result.judgement.verdict)
            for pair, result in zip(pairs, results, strict=True)
            if result.judgement.verdict
        ]
    sample = Random(0).sample(judged, PARITY_PAIRS)
    trained = AlbertVerifier(SHIPPED, this_machine(), in_torch=True)
    exact = np.array(trained.predict([(pair.a, pair.b) for pair, _ in sample]))
    served = np.array([verdict[1:] for _, verdict in sample])
    limits = [offline.matcher.thresholds[mode].score for mode in ("strict", "broad")]
    print("Served and trained model agree, strict and broad:", ((exact >= limits) == (served >= limits)).mean(axis=0))


if __name__ == "__main__":
    main()
