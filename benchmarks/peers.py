"""GPTCache from PyPI, called in process, with SQLite and FAISS."""

import hashlib
import multiprocessing
import shutil
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import torch
from gptcache import Cache, Config
from gptcache.adapter import api
from gptcache.manager import manager_factory
from gptcache.processor.pre import get_prompt
from gptcache.similarity_evaluation import SearchDistanceEvaluation
from onnxruntime import InferenceSession
from sentence_transformers import SentenceTransformer

DEFAULT_MODEL = "sentence-transformers/paraphrase-albert-small-v2"
TUNED_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PADDED_TOKENS = 512


class Peer:
    """GPTCache scores a neighbour as 1 - distance² / 4, so its default threshold of 0.8 is a cosine of 0.6."""

    def __init__(self, model: str, cosine: float, work: Path) -> None:
        self._name, self._cosine, self._work = model, cosine, work
        work.mkdir(parents=True, exist_ok=True)

    @cached_property
    def model(self) -> Any:
        return SentenceTransformer(self._name, device="cpu")

    def vectors(self, texts: Sequence[str]) -> Any:
        kept = self._work / f"{self._label(texts)}.npy"
        if not kept.exists():
            np.save(kept, self.model.encode(list(texts), batch_size=64, normalize_embeddings=True))
        return np.load(kept)

    def getter(self, questions: Sequence[str], embed: Callable[[str], Any]) -> Callable[[str], str | None]:
        """GPTCache's `get`, on a cache in which each question is its own answer."""
        faiss.omp_set_num_threads(1)  # its idle threads would spin against the embedder's, and add half to each call
        folder, vectors = self._work / self._label(questions), self.vectors(questions)
        is_new = not (folder / "faiss.index").exists()
        if is_new:
            shutil.rmtree(folder, ignore_errors=True)  # an interrupted run leaves part of one
        room = {"max_size": 2 * len(questions)}  # by default it would evict all but 1,000
        manager = manager_factory(
            "sqlite,faiss", str(folder), vector_params={"dimension": vectors.shape[1]}, eviction_params=room
        )
        if is_new:
            manager.import_data(list(questions), list(questions), list(vectors), [None] * len(questions))
            manager.flush()
        assert manager.s.count() == len(questions)
        cache = Cache()
        cache.init(
            pre_embedding_func=get_prompt,
            embedding_func=lambda text, **_: embed(text),
            data_manager=manager,
            similarity_evaluation=SearchDistanceEvaluation(),
            config=Config(similarity_threshold=(1 + self._cosine) / 2),
        )
        return lambda question: api.get(question, cache_obj=cache)

    def answers(self, questions: Sequence[str], asked: Sequence[str]) -> list[str | None]:
        """For counting hits: the same vectors, but embedded in bulk."""
        return list(map(self.getter(questions, dict(zip(asked, self.vectors(asked), strict=True)).__getitem__), asked))

    def padded_onnx(self) -> Callable[[str], Any]:
        """GPTCache's default embedder pads every text to 512 tokens. Its model is exported again from the same base."""
        path, tokenizer = self._work / "default.onnx", self.model.tokenizer

        def inputs(text: str, kind: str) -> dict[str, Any]:
            encoded = tokenizer(text, padding="max_length", max_length=PADDED_TOKENS, return_tensors=kind)
            return {name: encoded[name] for name in ("input_ids", "attention_mask")}

        if not path.exists():
            example = inputs("example", "pt")
            torch.onnx.export(
                _HiddenStates(self.model[0].auto_model),
                tuple(example.values()),
                path,
                input_names=list(example),
                dynamo=False,
            )
        session = InferenceSession(path)

        def embed(text: str) -> Any:
            given = inputs(text, "np")
            return session.run(None, given)[0][0][given["attention_mask"][0] > 0].mean(axis=0)

        return embed

    def _label(self, texts: Sequence[str]) -> str:
        return hashlib.sha256(repr((self._name, list(texts))).encode()).hexdigest()[:12]


class _HiddenStates(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


def default_peer(work: Path) -> Peer:
    return Peer(DEFAULT_MODEL, 0.6, work / "peers")


def tuned_peer(work: Path, cosine: float = 0.9) -> Peer:
    return Peer(TUNED_MODEL, cosine, work / "peers")


def milliseconds(get: Callable[[str], object], questions: Sequence[str]) -> list[float]:
    times = []
    for question in questions:
        started = time.perf_counter()
        get(question)
        times.append(1000 * (time.perf_counter() - started))
    return times


_get_here: Callable[[str], object]


def _start_worker(work: Path, keys: Sequence[str]) -> None:
    global _get_here
    torch.set_num_threads(1)
    peer = tuned_peer(work)
    _get_here = peer.getter(keys, peer.model.encode)


def _rate_here(questions: Sequence[str]) -> float:
    return 1000 * len(questions) / sum(milliseconds(_get_here, questions))


class TwoProcesses:
    """Tuned GPTCache twice over, on one thread each."""

    def __init__(self, work: Path, keys: Sequence[str]) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._workers = [ProcessPoolExecutor(1, spawn, _start_worker, (work, keys)) for _ in range(2)]
        self.rate(keys[:10])

    def __enter__(self) -> "TwoProcesses":
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.shutdown()

    def rate(self, questions: Sequence[str]) -> float:
        running = [worker.submit(_rate_here, questions) for worker in self._workers]
        return sum(rate.result() for rate in running)
