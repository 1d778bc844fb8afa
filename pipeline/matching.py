"""Whether two questions are the same: similarity floor, guards, then the evaluator."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from pipeline import guards
from pipeline.directives import Mode
from pipeline.entries import Verdict
from pipeline.freshness import is_about_the_present
from pipeline.guards.language import unreadable
from pipeline.keys import digest
from pipeline.stages import Evaluate

PRESENT_MOMENT = "present-moment"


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
    evaluate: Evaluate
    configured: dict[str, Threshold]
    embedder: str  # the models' fingerprints
    evaluator: str
    english_only: bool = True

    def __post_init__(self) -> None:
        self.thresholds = self.configured  # until live settings replace them
        self.version = digest(self.embedder, guards.version(), self.evaluator, self.english_only).hex()

    def unreadable(self, question: str) -> str | None:
        return unreadable(question, self.english_only)

    def floor(self, mode: Mode) -> float:
        return min(self.thresholds[name].similarity for name in _modes_that_count(mode))

    def unmatchable(self, question: str) -> str | None:
        """Why a question can never match another wording, if so."""
        return PRESENT_MOMENT if is_about_the_present(question) else self.unreadable(question)

    async def judge(self, question: str, candidate: str, similarity: float, mode: Mode) -> Judgement:
        if similarity < self.floor(mode):
            return Judgement("not-similar")
        if reason := self.unreadable(candidate):
            return Judgement(reason)
        if objection := next(guards.objections(question, candidate), None):
            return Judgement(f"guard-{objection.guard}", score=0.0)
        scores = await self.evaluate((question, candidate))
        return self.weigh(Verdict(similarity, *scores), mode) if scores else Judgement("unreadable")

    def weigh(self, verdict: Verdict, mode: Mode) -> Judgement:
        scores = {"strict": verdict.same_answer, "broad": verdict.same_intent}
        for name in _modes_that_count(mode):
            if verdict.similarity >= self.thresholds[name].similarity and scores[name] >= self.thresholds[name].score:
                return Judgement(None, scores[name], verdict)
        return Judgement("below-threshold", scores[mode], verdict)


def _modes_that_count(mode: Mode) -> Iterator[Mode]:
    """Whatever `strict` serves, `broad` serves too."""
    yield mode
    if mode == "broad":
        yield "strict"
