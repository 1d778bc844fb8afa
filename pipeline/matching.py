"""Whether two questions are the same: similarity floor, guards, then the evaluator."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from pipeline import guards
from pipeline.directives import Mode
from pipeline.entries import Verdict
from pipeline.freshness import is_about_the_present
from pipeline.guards.language import ENGLISH, Languages, unreadable
from pipeline.keys import digest
from pipeline.stages import Evaluate

PRESENT_MOMENT = "present-moment"
EXACT_EVALUATOR = "exact"  # in place of a fingerprint


class Threshold(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    similarity: float = Field(ge=0, le=1)
    score: float = Field(ge=0, le=1)


class Judgement(NamedTuple):
    refusal: str | None  # why the pair is no match, safe for a header
    score: float | None = None
    verdict: Verdict | None = None


@dataclass
class Matcher:
    evaluate: Evaluate | None  # with none, the similarity is the score
    configured: dict[str, Threshold]
    embedder: str  # the models' fingerprints
    evaluator: str
    languages: Languages = ENGLISH

    def __post_init__(self) -> None:
        self.thresholds = self.configured  # until live settings replace them
        self.version = digest(self.embedder, guards.version(), self.evaluator, self.languages).hex()

    def unreadable(self, question: str) -> str | None:
        return unreadable(question, self.languages)

    def floor(self, mode: Mode) -> float:
        return min(self.thresholds[name].similarity for name in _modes_that_count(mode))

    def unmatchable(self, question: str) -> str | None:
        """Why a question can never match another wording, if so."""
        if is_about_the_present(question):
            return PRESENT_MOMENT
        return "exact-only" if self.evaluator == EXACT_EVALUATOR else self.unreadable(question)

    async def judge(self, question: str, candidate: str, similarity: float, mode: Mode) -> Judgement:
        if similarity < self.floor(mode):
            return Judgement("not-similar")
        if reason := self.unreadable(candidate):
            return Judgement(reason)
        if objection := next(guards.objections(question, candidate, self.languages), None):
            return Judgement(f"guard-{objection.guard}", score=0.0)
        scores = await self.evaluate((question, candidate)) if self.evaluate else (min(similarity, 1),) * 2
        return self.weigh(Verdict(similarity, *scores), mode) if scores else Judgement("unreadable")

    def weigh(self, verdict: Verdict, mode: Mode) -> Judgement:
        scores = {"strict": verdict.same_answer, "broad": verdict.same_intent}
        for name in _modes_that_count(mode):
            if verdict.similarity >= self.thresholds[name].similarity and scores[name] >= self.thresholds[name].score:
                return Judgement(None, scores[name], verdict)
        return Judgement("below-threshold", scores[mode], verdict)

    def serving_score(self, verdict: Verdict, mode: Mode) -> float | None:
        """The highest threshold of this mode at which the pair is a hit, or None if there is none."""
        if mode == "broad" and not self.weigh(verdict, "strict").refusal:
            return math.inf
        if verdict.similarity < self.thresholds[mode].similarity:
            return None
        return verdict.same_intent if mode == "broad" else verdict.same_answer


def _modes_that_count(mode: Mode) -> Iterator[Mode]:
    """Whatever `strict` serves, `broad` serves too."""
    yield mode
    if mode == "broad":
        yield "strict"
