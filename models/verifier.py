"""The ALBERT cross-encoder that says whether two questions are the same."""

import gzip
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from models.files import fingerprint, read_json
from models.pair_encoding import PairEncoder
from models.runners import SAMPLE_PAIRS, Hardware, load_runner
from models.word_relations import WordRelations

SHIPPED = Path(__file__).parent / "weights"
TOKENIZER_FILE = "tokenizer.json.gz"
LEXICON_FILE = "lexicon.json"
THRESHOLDS_FILE = "thresholds.json"

# The probabilities of "same answer" and "same intent", or None for a pair that the model cannot read whole.
Scores = tuple[float, float] | None


def is_verifier(folder: Path) -> bool:
    return (folder / TOKENIZER_FILE).exists()


def verifier_fingerprint(folder: Path) -> str:
    return fingerprint([*folder.glob("*.safetensors"), folder / LEXICON_FILE])


def read_tokenizer(folder: Path) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_buffer(gzip.decompress((folder / TOKENIZER_FILE).read_bytes()))
    return tokenizer


class AlbertVerifier:
    def __init__(self, folder: Path, hardware: Hardware, in_torch: bool = False) -> None:
        self._encoder = PairEncoder(read_tokenizer(folder), WordRelations(read_json(folder / LEXICON_FILE)))
        samples = (self._encoder.join(*map(self._encoder.tokenize, pair)) for pair in SAMPLE_PAIRS)
        self._runner = load_runner(folder, None, hardware, samples, in_torch)

    def predict(self, pairs: Sequence[tuple[str, str]]) -> list[Scores]:
        readable = {}
        for row, pair in enumerate(pairs):
            # Sorted, so that the verdict does not depend on which question was asked first.
            sides = sorted(map(self._encoder.tokenize, pair), key=lambda question: question.ids)
            if all(map(self._encoder.reads_whole, sides)):
                readable[row] = self._encoder.join(*sides)
        if not readable:
            return [None] * len(pairs)
        logits = self._runner.run([pair.ids for pair in readable.values()], [pair.types for pair in readable.values()])
        probabilities = (1 / (1 + np.exp(-logits))).tolist()
        by_row = {row: (answer, intent) for row, (answer, intent) in zip(readable, probabilities, strict=True)}
        return [by_row.get(row) for row in range(len(pairs))]
