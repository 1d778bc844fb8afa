"""Hard negatives from public sets of prompts: each prompt with its nearest neighbour of another label."""

from collections.abc import Iterator, Sequence

import numpy as np

from models.embedder import LocalEmbedder
from models.training.examples import Example

LEAST_SIMILARITY = 0.55
LIKELY_DUPLICATE = 0.93


def nearest_others(texts: Sequence[str], labels: Sequence[str], embedder: LocalEmbedder) -> Iterator[Example]:
    readable = {row: vector for row, vector in enumerate(embedder.encode(texts)) if vector is not None}
    rows, vectors = list(readable), np.stack(list(readable.values()))
    similarities = vectors @ vectors.T
    groups = np.unique([labels[row] for row in rows], return_inverse=True)[1]
    similarities[groups[:, None] == groups] = -1
    for own, other in sorted({tuple(sorted(pair)) for pair in enumerate(similarities.argmax(axis=1).tolist())}):
        if LEAST_SIMILARITY <= similarities[own, other] < LIKELY_DUPLICATE:
            yield Example(texts[rows[own]], texts[rows[other]], 0, 0)
