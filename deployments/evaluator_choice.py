"""From settings to an evaluator."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from deployments.embedder_choice import plugin_fingerprint
from deployments.environment import Environment, server_key
from deployments.options import LOCAL_KINDS, EvaluatorOptions, MatchingOptions
from models import llm_judge
from models.checkpoint import Checkpoint, Runtime
from models.cross_encoder import CrossEncoder
from models.files import fingerprint, locate, read_json
from models.remote_embedders import Service
from models.runners import Hardware
from models.verifier import SHIPPED, THRESHOLDS_FILE, AlbertVerifier, Scores, is_verifier, verifier_fingerprint
from pipeline.errors import ParacacheError
from pipeline.matching import EXACT_EVALUATOR
from pipeline.plugins import load_plugin
from pipeline.stages import Evaluate
from pipeline.upstreams import LOCAL, Upstream, route


class Predictor(Protocol):
    def predict(self, pairs: Sequence[tuple[str, str]]) -> list[Scores]: ...


class Description(NamedTuple):
    fingerprint: str
    thresholds: dict[str, Any] = {}  # those that came with it


def describe_evaluator(options: EvaluatorOptions, embedder: str) -> Description:
    if options.kind == "exact":
        return Description(EXACT_EVALUATOR, {"strict": {"score": 1}})
    if options.kind == "distance":
        return Description(fingerprint([], options.kind, embedder))
    if options.kind == "llm":
        return Description(fingerprint([], options.model, llm_judge.INSTRUCTIONS), llm_judge.THRESHOLDS)
    if options.kind not in LOCAL_KINDS:
        return Description(plugin_fingerprint(options, "predict"))
    if folder := _verifier_folder(options):
        return Description(verifier_fingerprint(folder), read_json(folder / THRESHOLDS_FILE))
    return Description(fingerprint(_checkpoint(options).weights))


def load_evaluator(matching: MatchingOptions, hardware: Hardware) -> Predictor:
    options = matching.evaluator
    if options.kind == "llm":
        return llm_judge.LlmJudge(_judge_at(options.model or "", Environment().upstreams(matching.upstreams)))
    if options.kind not in LOCAL_KINDS:
        return _OwnEvaluator(load_plugin(options.kind, "predict", options.options))
    if folder := _verifier_folder(options):
        return AlbertVerifier(folder, hardware, in_torch=options.kind == "torch")
    return CrossEncoder(_checkpoint(options), hardware)


def audit_judge(model: str | None, upstreams: Sequence[Upstream]) -> Evaluate | None:
    if not model:
        return None
    judge = llm_judge.LlmJudge(_judge_at(model, upstreams), retries=False)  # each call counts against its budget
    return lambda pair: asyncio.to_thread(judge.judge, pair)


class _OwnEvaluator:
    """A user's evaluator may give one score for both modes."""

    def __init__(self, plugin: Any) -> None:
        self._plugin = plugin

    def predict(self, pairs: Sequence[tuple[str, str]]) -> list[Scores]:
        given = (
            score if isinstance(score, tuple | list | None) else (score, score) for score in self._plugin.predict(pairs)
        )
        return [None if score is None else (float(score[0]), float(score[1])) for score in given]


def _judge_at(model: str, upstreams: Sequence[Upstream]) -> Service:
    if model == LOCAL:
        raise ParacacheError("The `local` model is too small to judge matches. Name a model of an upstream.")
    upstream = route(upstreams, model)
    return Service(model, upstream.url, server_key(upstream))


def _verifier_folder(options: EvaluatorOptions) -> Path | None:
    if not options.model:
        return SHIPPED
    if options.kind == "onnx" or options.model.endswith(".onnx"):
        return None
    return folder if is_verifier(folder := locate(options.model)) else None


def _checkpoint(options: EvaluatorOptions) -> Checkpoint:
    return Checkpoint(options.model or "", cast(Runtime, options.kind))
