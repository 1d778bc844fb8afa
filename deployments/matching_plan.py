"""What a gateway must know of the models without loading them."""

from dataclasses import dataclass

from deployments.embedder_choice import embedder_fingerprint
from deployments.evaluator_choice import describe_evaluator
from deployments.options import WITHOUT_A_MODEL, MatchingOptions, ThresholdOptions
from models.files import read_json
from models.verifier import SHIPPED, THRESHOLDS_FILE
from pipeline.errors import ParacacheError
from pipeline.guards.language import Languages
from pipeline.matching import Matcher, Threshold
from pipeline.stages import Evaluate
from pipeline.tasks import log


@dataclass(frozen=True)
class MatchingPlan:
    embedder: str
    evaluator: str
    has_evaluator: bool
    thresholds: dict[str, Threshold]
    languages: Languages

    def matcher(self, evaluate: Evaluate | None) -> Matcher:
        evaluate = evaluate if self.has_evaluator else None
        return Matcher(evaluate, self.thresholds, self.embedder, self.evaluator, self.languages)


def plan_matching(options: MatchingOptions, uncalibrated: bool = False) -> MatchingPlan:
    """A threshold is taken from the settings, or from the very model that it was chosen for, and never from another."""
    embedder, kind = embedder_fingerprint(options.embedder), options.evaluator.kind
    evaluator, own = describe_evaluator(options.evaluator, embedder)
    floors = next(
        (known for known in (own, read_json(SHIPPED / THRESHOLDS_FILE)) if known.get("embedder") == embedder), {}
    )
    thresholds: dict[str, Threshold] = {}
    for mode in ("strict", "broad"):
        given = options.thresholds.get(mode, ThresholdOptions())
        score = _first(given.score, given.similarity if kind == "distance" else None, own.get(mode, {}).get("score"))
        floor = _first(given.similarity, score if kind == "distance" else floors.get(mode, {}).get("similarity"))
        if score is None and mode == "broad":  # then it serves what strict does
            thresholds[mode] = Threshold(similarity=_first(floor, thresholds["strict"].similarity) or 0, score=1)
            continue
        if score is None and not uncalibrated:
            raise ParacacheError(
                "This evaluator has no thresholds of its own. Set thresholds.strict.score: "
                "`paracache calibrate PAIRS` finds one."
            )
        if floor is None and mode == "broad":
            floor = thresholds["strict"].similarity
        elif floor is None and kind not in WITHOUT_A_MODEL:
            log.warning("This embedder has no similarity floor until thresholds.strict.similarity is set.")
        thresholds[mode] = Threshold(similarity=floor or 0, score=1 if score is None else score)
    return MatchingPlan(embedder, evaluator, kind not in WITHOUT_A_MODEL, thresholds, options.languages)


def _first(*choices: float | None) -> float | None:
    return next((choice for choice in choices if choice is not None), None)
