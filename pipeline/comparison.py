"""What the cache would do with one question stored and another asked."""

import asyncio
from typing import NamedTuple

from pipeline import guards
from pipeline.directives import Mode
from pipeline.entries import unpack_vectors
from pipeline.matching import PRESENT_MOMENT, Judgement, Matcher
from pipeline.stages import Embed


class Comparison(NamedTuple):
    judgement: Judgement
    similarity: float | None = None

    @property
    def hit(self) -> bool:
        return self.judgement.refusal is None


class Step(NamedTuple):
    name: str
    passed: bool
    detail: str


async def compare(matcher: Matcher, embed: Embed, stored: str, asked: str, mode: Mode) -> Comparison:
    reason = matcher.unmatchable(asked) or matcher.unmatchable(stored)
    if stored == asked and reason != PRESENT_MOMENT:
        return Comparison(Judgement(None, score=1.0))
    if reason or mode == "exact":
        return Comparison(Judgement(reason or "exact-only"))
    first, second = await asyncio.gather(embed(stored), embed(asked))
    if first is None or second is None:
        return Comparison(Judgement("unreadable"))
    vectors = unpack_vectors([first, second])
    similarity = float(vectors[0] @ vectors[1])
    return Comparison(await matcher.judge(asked, stored, similarity, mode), similarity)


def explain(matcher: Matcher, stored: str, asked: str, mode: Mode, result: Comparison) -> list[Step]:
    """The steps behind `result`, as far as they went. All guards are shown, though one objection is enough."""
    refusal, _, verdict = result.judgement
    if stored == asked and result.hit:
        return [Step("exact", True, "the same text")]
    if result.similarity is None:
        return [Step("matchable", False, f"{refusal}: it can never match another wording")]
    objections = dict(guards.objections(stored, asked, matcher.languages))
    names = dict.fromkeys([*guards.GUARDS, *objections])
    steps = [
        Step("matchable", True, "the models can read both whole"),
        Step("similarity", refusal != "not-similar", f"{result.similarity:.3f}, floor {matcher.floor(mode):.3f}"),
        *(Step(f"guard: {name}", name not in objections, objections.get(name, "agree")) for name in names),
    ]
    if verdict:
        answer, intent = (matcher.thresholds[name].score for name in ("strict", "broad"))
        detail = f"same answer {verdict.same_answer:.3f} (strict needs {answer:.3f}), "
        steps.append(
            Step("verifier", result.hit, f"{detail}same intent {verdict.same_intent:.3f} (broad needs {intent:.3f})")
        )
    elif refusal == "unreadable":
        steps.append(Step("verifier", False, "it cannot read both whole"))
    return steps


def explanation(matcher: Matcher, stored: str, asked: str, mode: Mode, result: Comparison) -> dict[str, object]:
    steps = [step._asdict() for step in explain(matcher, stored, asked, mode, result)]
    return {"hit": result.hit, "reason": result.judgement.refusal, "steps": steps}
