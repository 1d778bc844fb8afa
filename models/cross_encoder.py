"""Any sequence classifier as the evaluator: a duplicate-question model, a reranker or an NLI model."""

from collections.abc import Sequence

import numpy as np

from models.checkpoint import Checkpoint
from models.errors import ModelError
from models.runners import SAMPLE_PAIRS, Hardware, load_runner
from models.verifier import Scores

YES_LABELS = ("entailment", "duplicate", "paraphrase", "equivalent")


class CrossEncoder:
    """Reads each pair both ways round. The lower score is "same answer", and their mean is "same intent"."""

    def __init__(self, checkpoint: Checkpoint, hardware: Hardware) -> None:
        self._checkpoint = checkpoint
        self._tokenizer = checkpoint.tokenizer
        labels = {name.lower(): int(index) for index, name in checkpoint.config.get("id2label", {}).items()}
        self._yes = next((labels[name] for name in YES_LABELS if name in labels), -1)
        architectures = checkpoint.config.get("architectures") or ["ForSequenceClassification"]
        if not architectures[0].endswith("ForSequenceClassification") or (len(labels) > 2 and self._yes < 0):
            raise ModelError(
                f"{checkpoint.name!r} must classify pairs, with at most two labels or one of {YES_LABELS}."
            )
        samples = ((encoding.ids, encoding.type_ids) for encoding in self._tokenizer.encode_batch(SAMPLE_PAIRS))
        self._runner = load_runner(checkpoint.source, None, hardware, samples, checkpoint.in_torch)

    def predict(self, pairs: Sequence[tuple[str, str]]) -> list[Scores]:
        encodings = self._tokenizer.encode_batch([way for pair in pairs for way in (pair, pair[::-1])])
        readable = [row for row in range(len(pairs)) if self._checkpoint.reads_whole(encodings[2 * row].ids)]
        if not readable:
            return [None] * len(pairs)
        chosen = [encodings[2 * row + way] for row in readable for way in (0, 1)]
        logits = self._runner.run([each.ids for each in chosen], [each.type_ids for each in chosen]).astype(float)
        if logits.shape[1] == 1:
            logits = np.pad(logits, ((0, 0), (1, 0)))
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        ways = (odds[:, self._yes] / odds.sum(axis=1)).reshape(-1, 2).tolist()
        by_row = {row: (min(both), sum(both) / 2) for row, both in zip(readable, ways, strict=True)}
        return [by_row.get(row) for row in range(len(pairs))]
