"""Each kind of embedder and evaluator. The services are stood in for, with real vectors."""

import shutil

import numpy as np
import pytest
import torch
from aiohttp import web
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import AutoModelForSequenceClassification

from deployments.embedder_choice import PackedEmbedder, embedder_fingerprint
from deployments.evaluator_choice import load_evaluator
from deployments.matching_plan import plan_matching
from deployments.options import DEFAULT_EMBEDDER, EmbedderOptions
from models.errors import ModelError
from models.files import locate
from models.runners import Hardware
from paracache.settings import parse_settings
from pipeline.entries import unpack_vectors
from pipeline.errors import ParacacheError
from tests.support import wire_formats
from tests.support.server import outcome

QUESTION, REWORDED, OTHER = "How do I reset my PIN?", "How can I reset my PIN?", "Where do penguins live?"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
MOST_TEXTS = {"openai": 2048, "cohere": 96, "huggingface": 32}


class Letters:
    def __init__(self, alphabet):
        self._alphabet = alphabet

    def encode(self, texts):
        return [[text.lower().count(letter) for letter in self._alphabet] for text in texts]


class SameEnding:
    def predict(self, pairs):
        return [a.split()[-1] == b.split()[-1] for a, b in pairs]


def embedder(**options):
    return PackedEmbedder(EmbedderOptions(**options), Hardware(threads=2))


def agreement(first, second):
    return (unpack_vectors(first) * unpack_vectors(second)).sum(axis=1).min()


async def outcomes(gateway, *questions):
    return [outcome(await gateway.ask(question)) for question in questions]


@pytest.fixture(params=MOST_TEXTS)
def service(request, upstream, models, monkeypatch):
    """The settings of an embedding service that keeps its documented limits."""
    kind = request.param

    def answer(call, how):
        body = call.body
        texts = body.get("input") or body.get("texts") or body["inputs"]
        vectors = models.embed(texts)
        truncates = body.get("truncate", "END" if kind == "cohere" else None) not in (None, False, "NONE")
        if len(texts) > MOST_TEXTS[kind] or None in vectors or truncates or body.get("model", "m") != "m":
            return web.json_response({"message": "no"}, status=413 if kind == "huggingface" else 400), None
        rows = (3 * unpack_vectors(vectors)).tolist()
        if kind == "openai":
            return wire_formats.embeddings(call, how, lambda _: rows)
        return {"id": "1", "embeddings": {"float": rows}, "texts": texts} if kind == "cohere" else rows, None

    upstream.routes[{"openai": "/embeddings", "cohere": "/v2/embed", "huggingface": ""}[kind]] = answer
    monkeypatch.setenv("SERVICE_KEY", "secret")
    return {"kind": kind, "model": "m", "url": upstream.url, "key_env": "SERVICE_KEY"}


def test_a_service_gets_batches_within_its_limit_and_retries(service, upstream, models):
    texts = [f"Where is room {number}?" for number in range(100)]
    upstream.then(status=429, headers={"retry-after-ms": "10"})
    *vectors, too_long = embedder(**service)([*texts, "word " * 300])
    assert too_long is None and agreement(vectors, models.embed(texts)) > 0.999
    assert {call.headers["authorization"] for call in upstream.calls} == {"Bearer secret"}


def test_a_failing_service_is_an_error_and_gets_no_key_meant_for_another(service, upstream, monkeypatch):
    for name in ("OPENAI_API_KEY", "CO_API_KEY", "HF_TOKEN"):
        monkeypatch.setenv(name, "secret")
    for status in (401, 400):
        upstream.default.status = status
        with pytest.raises(ModelError, match=str(status)):
            embedder(**service | {"key_env": None})([QUESTION, OTHER])
    assert "secret" not in str(upstream.calls)


async def test_a_service_gives_semantic_hits_with_no_borrowed_floor(service, start, load):
    chosen = load(parse_settings({"embedder": service}))
    assert chosen.plan.thresholds["strict"].similarity == chosen.plan.thresholds["broad"].similarity == 0
    assert await outcomes(start(chosen), QUESTION, REWORDED, OTHER) == ["miss", "semantic", "miss"]


def test_an_onnx_export_agrees_with_its_original(models):
    exported = embedder(kind="onnx", model="Xenova/all-MiniLM-L6-v2")
    assert agreement(exported([QUESTION, OTHER]), models.embed([QUESTION, OTHER])) > 0.99
    assert exported.fingerprint != models.embed.fingerprint


@pytest.mark.parametrize(
    ("pooling", "kind"),
    [("cls", "local"), ("max", "local"), ("max", "torch"), ("weightedmean", "local"), ("mean", "torch")],
)
def test_a_local_model_has_its_own_pooling_prompt_and_dense_layer(tmp_path, models, pooling, kind):
    torch.manual_seed(0)
    parts = [modules.Transformer(DEFAULT_EMBEDDER), modules.Pooling(384, pooling, include_prompt=pooling != "mean")]
    dense = [modules.Dense(384, 64)] if pooling in ("cls", "mean") else []
    original = SentenceTransformer(modules=parts + dense, prompts={"query": "find a question like: "}, device="cpu")
    original.save(str(tmp_path))
    texts, ours = [QUESTION, OTHER], embedder(kind=kind, model=str(tmp_path))
    expected = original.encode(texts, prompt_name="query", normalize_embeddings=True)
    assert (unpack_vectors(ours(texts)) * expected).sum(axis=1).min() > (0.9999 if kind == "torch" else 0.995)
    assert ours.fingerprint != models.embed.fingerprint


@pytest.mark.parametrize(
    ("settings", "reworded"),
    [
        ({"evaluator": "exact"}, "miss"),
        ({"evaluator": "distance", "thresholds": {"strict": {"similarity": 0.9}}}, "semantic"),
        ({"evaluator": "distance", "thresholds": {"strict": {"score": 0.9999}}}, "miss"),
        ({"evaluator": RERANKER, "thresholds": {"strict": {"score": 0.9}}}, "semantic"),
        ({"evaluator": f"{__name__}:SameEnding", "thresholds": {"strict": {"score": 0.5}}}, "semantic"),
        ({"embedder": {"kind": f"{__name__}:Letters", "options": {"alphabet": "aeioust"}}}, "semantic"),
    ],
)
async def test_each_choice_shares_the_one_decision_path(start, load, settings, reworded):
    gateway = start(load(parse_settings(settings)))
    asked = (QUESTION, QUESTION, REWORDED, OTHER, "How do I not reset my PIN?")
    assert await outcomes(gateway, *asked) == ["miss", "exact", reworded, "miss", "miss"]


@pytest.mark.parametrize("evaluator", ["distance", RERANKER, f"{__name__}:SameEnding"])
def test_an_evaluator_never_borrows_a_threshold(evaluator):
    with pytest.raises(ParacacheError, match=r"thresholds\.strict\.score"):
        plan_matching(parse_settings({"evaluator": evaluator}))


def test_other_options_make_another_embedder():
    kind = f"{__name__}:Letters"
    assert len({embedder_fingerprint(EmbedderOptions(kind=kind, options={"alphabet": x})) for x in "ab"}) == 2


@pytest.mark.filterwarnings("ignore")
def test_a_cross_encoder_scores_alike_in_torch_in_int8_and_from_an_onnx_file(tmp_path):
    folder = shutil.copytree(locate(RERANKER), tmp_path / "model")
    names, ids = ["input_ids", "attention_mask", "token_type_ids"], torch.ones(2, 5, dtype=torch.long)
    model = AutoModelForSequenceClassification.from_pretrained(folder, attn_implementation="eager")
    axes = {name: {0: "rows", 1: "tokens"} for name in names}
    torch.onnx.export(model, (ids, ids, ids), folder / "own.onnx", input_names=names, dynamic_axes=axes, dynamo=False)
    pairs = [(QUESTION, REWORDED), (QUESTION, OTHER)]
    choices = ({"kind": "torch", "model": RERANKER}, str(folder), str(folder / "own.onnx"))
    exact, *others = (load_evaluator(parse_settings({"evaluator": c}), Hardware()) for c in choices)
    assert exact.predict(pairs)[0][0] > 0.9 > 0.1 > exact.predict(pairs)[1][0]
    for other in others:
        assert np.allclose(other.predict(pairs), exact.predict(pairs), atol=0.02)
        assert other.predict([("word " * 600, QUESTION)]) == [None]
    with pytest.raises(ModelError, match="must classify pairs"):
        load_evaluator(parse_settings({"evaluator": DEFAULT_EMBEDDER}), Hardware())


@pytest.mark.parametrize(
    ("says", "strict", "broad"),
    [("SAME", "semantic", "semantic"), ("**Intent**", "miss", "semantic"), ("Not the same", "miss", "miss")],
)
async def test_an_llm_as_the_evaluator(start, load, upstream, says, strict, broad):
    gateway = start(load(parse_settings({"evaluator": {"kind": "llm", "model": "gpt-judge"}})))
    await gateway.ask(QUESTION)
    upstream.default.text = says
    asked = [{"X-Cache-Mode": mode, "Cache-Control": "no-store, only-if-cached"} for mode in ("strict", "broad")]
    assert [outcome(await gateway.ask(REWORDED, headers)) for headers in asked] == [strict, broad]
    assert upstream.calls[-1].body["model"] == "gpt-judge"
