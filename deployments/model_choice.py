"""From settings to models. Nothing here needs Ray, so the command line uses it too."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from deployments.options import EmbedderOptions, EvaluatorOptions, MatchingOptions, ThresholdOptions
from models.embedder import EmbeddingModel, LocalEmbedder
from models.files import locate, read_json
from models.runners import Hardware
from models.verifier import SHIPPED, THRESHOLDS_FILE, AlbertVerifier, verifier_fingerprint
from pipeline.entries import pack_vector
from pipeline.errors import ParacacheError
from pipeline.matching import Matcher, Threshold
from pipeline.stages import Evaluate
from pipeline.tasks import log


@dataclass(frozen=True)
class MatchingPlan:
    """What a gateway must know of the models without loading them."""

    embedder: str
    evaluator: str
    thresholds: dict[str, Threshold]
    english_only: bool

    def matcher(self, evaluate: Evaluate) -> Matcher:
        return Matcher(evaluate, self.thresholds, self.embedder, self.evaluator, self.english_only)


def plan_matching(options: MatchingOptions) -> MatchingPlan:
    embedder = embedder_fingerprint(options.embedder)
    folder = _verifier_folder(options.evaluator)
    evaluator, own = verifier_fingerprint(folder), read_json(folder / THRESHOLDS_FILE)
    thresholds = {}
    for mode in ("strict", "broad"):
        given = options.thresholds.get(mode, ThresholdOptions()).model_dump(exclude_none=True)
        chosen = own.get(mode, {}) | given
        if "score" not in chosen:
            raise ParacacheError(f"This evaluator has no thresholds of its own. Set thresholds.{mode}.score.")
        if own.get("embedder") != embedder and "similarity" not in given:
            log.warning("This embedder has no similarity floor until thresholds.%s.similarity is set.", mode)
            chosen["similarity"] = 0
        thresholds[mode] = Threshold(**chosen)
    return MatchingPlan(embedder, evaluator, thresholds, options.english_only)


def embedder_fingerprint(options: EmbedderOptions) -> str:
    return EmbeddingModel(options.model, options.prompt).fingerprint


class PackedEmbedder:
    """Gives vectors in the form that is stored and sent."""

    def __init__(self, options: EmbedderOptions, hardware: Hardware, expected: str | None = None) -> None:
        self._embedder = LocalEmbedder(EmbeddingModel(options.model, options.prompt), hardware)
        self.fingerprint = self._embedder.fingerprint
        if expected not in (None, self.fingerprint):
            raise ParacacheError(f"The embedder {options.model!r} has other weights here than where it was chosen.")

    def __call__(self, texts: Sequence[str]) -> list[bytes | None]:
        return [None if vector is None else pack_vector(vector) for vector in self._embedder.encode(texts)]


def load_evaluator(options: EvaluatorOptions, hardware: Hardware) -> AlbertVerifier:
    return AlbertVerifier(_verifier_folder(options), hardware)


def this_machine() -> Hardware:
    return Hardware(threads=min(os.cpu_count() or 1, 4))


def _verifier_folder(options: EvaluatorOptions) -> Path:
    return locate(options.model) if options.model else SHIPPED
