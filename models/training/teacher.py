"""Cleans Quora's loose labels: about one "duplicate" in five adds or drops a detail."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from models.training.examples import Example

TEACHER = "cross-encoder/nli-deberta-v3-small"
BATCH = 64
MUTUAL, UNSURE, ONE_SIDED = 1.0, 0.85, 0.35


def graded_by_entailment(duplicates: Sequence[Example]) -> list[Example]:
    """Keeps "same intent", and sets "same answer" by whether each question entails the other."""
    ordered = sorted(duplicates, key=lambda example: len(example.a) + len(example.b))
    entailed = _entailment([pair for a, b, *_ in ordered for pair in ((a, b), (b, a))]).view(-1, 2).tolist()
    return [
        example._replace(same_answer=_grade(*sorted(both))) for example, both in zip(ordered, entailed, strict=True)
    ]


def _grade(weaker: float, stronger: float) -> float:
    if weaker > 0.2:
        return MUTUAL
    return ONE_SIDED if weaker < 0.02 and stronger > 0.8 else UNSURE


@torch.inference_mode()
def _entailment(pairs: list[tuple[str, str]]) -> torch.Tensor:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(TEACHER)
    model = AutoModelForSequenceClassification.from_pretrained(TEACHER, dtype=torch.bfloat16).to(device)
    probabilities = []
    for start in range(0, len(pairs), BATCH):
        inputs = tokenizer(pairs[start : start + BATCH], padding=True, return_tensors="pt").to(device)
        probabilities.append(model(**inputs).logits.float().softmax(-1)[:, model.config.label2id["entailment"]])
    return torch.cat(probabilities)
