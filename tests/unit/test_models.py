import json

import numpy as np
import pytest

from deployments.matching_plan import plan_matching
from deployments.options import DEFAULT_EMBEDDER
from models import onnx_graph
from models.embedder import EmbeddingModel, LocalEmbedder
from models.errors import ModelError
from models.runners import Hardware
from models.training.families import DATA
from models.verifier import SHIPPED, AlbertVerifier
from paracache.settings import Settings
from pipeline.entries import unpack_vectors
from pipeline.files.pairs import read_pairs

PAIRS = [(pair.a, pair.b) for pair in read_pairs([str(DATA / "dev_pairs.jsonl")])][::2]


def readable(scores):
    return np.array([pair for pair in scores if pair])


def test_the_verifier_is_an_albert_of_at_most_25_mb():
    assert json.loads((SHIPPED / "config.json").read_text())["model_type"] == "albert"
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) <= 25_000_000


def test_the_served_verifier_agrees_with_the_trained_one(models):
    trained = AlbertVerifier(SHIPPED, Hardware(), in_torch=True)
    thresholds = [models.plan.thresholds[mode].score for mode in ("strict", "broad")]
    served, exact = (readable(verifier.predict(PAIRS)) >= thresholds for verifier in (models.evaluator, trained))
    assert 0 < exact.mean() < 1
    assert (served == exact).mean() >= 0.99


def test_a_score_depends_on_neither_its_batch_nor_the_order_of_the_pair(models):
    together = models.evaluator.predict(PAIRS[:60])
    assert together == [models.evaluator.predict([pair[::-1]])[0] for pair in PAIRS[:60]]
    texts = [a for a, _ in PAIRS[:60]]
    assert models.embed(texts) == [models.embed([text])[0] for text in texts]


def test_processors_without_vnni_get_the_same_scores(models, monkeypatch):
    monkeypatch.setattr(onnx_graph, "_signed_products_saturate", lambda: True)
    unsigned = AlbertVerifier(SHIPPED, Hardware()).predict(PAIRS[:10])
    assert np.allclose(unsigned, models.evaluator.predict(PAIRS[:10]), atol=0.02)


def test_the_int8_embedder_agrees_with_torch(models):
    exact = LocalEmbedder(EmbeddingModel(DEFAULT_EMBEDDER, runtime="torch"), Hardware())
    texts = [a for a, _ in PAIRS[:40]]
    assert (unpack_vectors(models.embed(texts)) * np.stack(exact.encode(texts))).sum(axis=1).min() > 0.99


def test_text_that_a_model_cannot_read_whole_gets_no_score(models):
    assert models.embed(["word " * 300, "What is 🜁?"]) == [None, None]
    assert models.evaluator.predict([("绿茶是什么", "绿茶怎么泡"), ("word " * 200, "word"), ("", "word")]) == [None] * 3


def test_backticks_and_typographic_quotes_are_readable(models):
    marked, bare = ("What’s `ls` for?", "What is “ls” for?"), ("What's ls for?", 'What is "ls" for?')
    assert models.evaluator.predict([marked]) == models.evaluator.predict([bare]) != [None]


def test_another_embedder_has_its_own_fingerprint_and_no_borrowed_floor(models):
    name = "sentence-transformers/paraphrase-albert-small-v2"
    plan = plan_matching(Settings(embedder=str(EmbeddingModel(name).folder)))
    assert plan.embedder == EmbeddingModel(name).fingerprint != models.plan.embedder
    assert plan.thresholds["strict"].similarity == 0
    car, auto, soup = LocalEmbedder(EmbeddingModel(name), Hardware()).encode(
        ["a red car", "a red automobile", "leek soup"]
    )
    assert car @ auto > 0.8 > 0.4 > car @ soup


def test_a_folder_that_is_no_model_is_named(tmp_path):
    with pytest.raises(ModelError, match="safetensors"):
        EmbeddingModel(str(tmp_path))
