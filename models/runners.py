"""Runs token sequences through a transformer: ONNX Runtime on a CPU, torch in half precision on a GPU."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Tokens = Sequence[Sequence[int]]
Encoded = tuple[Sequence[int], Sequence[int]]  # token ids and token types
CPU_BATCH_TOKENS = 512  # larger batches fall out of the processor's cache
# Ordinary prompts, which show quantisation how large each channel gets.
SAMPLE_PAIRS = (
    ("How do I renew my passport?", "What is the procedure for getting a passport renewed?"),
    ("Why does ice float on water?", "Why does oil float on water?"),
    ("Write a Python function that merges 2 sorted lists.", "merge two sorted lists in python, please"),
    ("Is it safe to take aspirin before surgery?", "Who painted the ceiling of the Sistine Chapel in 1512?"),
    ("Which trains run from Lyon to Turin?", "Which trains run from Turin to Lyon?"),
    ("I was charged twice and can't reach anyone. What should I do?", "I got billed twice; what can I do about it?"),
)


@dataclass(frozen=True)
class Hardware:
    device: Literal["cpu", "cuda"] = "cpu"
    threads: int = 1


@dataclass(frozen=True)
class Pooling:
    """Sums the tokens by their weights, or takes the maximum of those that have any."""

    weights: Callable[[int], Floats]  # for a sequence of some length
    by_maximum: bool = False

    def __call__(self, tokens: Floats) -> Floats:
        weights = self.weights(tokens.shape[1])
        return tokens[:, weights > 0].max(axis=1) if self.by_maximum else weights @ tokens


class Runner(Protocol):
    def run(self, ids: Tokens, types: Tokens) -> Floats:
        """One row for each sequence, in the order given."""


def load_runner(
    source: Path, pooling: Pooling | None, hardware: Hardware, samples: Iterable[Encoded], in_torch: bool = False
) -> Runner:
    """`source` is a folder or an ONNX file. With no `pooling`, the runner gives a classifier's logits.

    `samples` are SAMPLE_PAIRS, encoded as the model's real input will be.
    """
    if source.suffix == ".onnx":
        from models.onnx_file import ExportedModel

        return OnnxRunner({count: ExportedModel(source, count) for count in {1, hardware.threads}}, pooling)
    if hardware.device == "cpu" and not in_torch:
        from models import onnx_graph

        if onnx_graph.is_supported(source):
            inputs = [{"ids": np.array([ids]), "types": np.array([types])} for ids, types in samples]
            return OnnxRunner(onnx_graph.int8_sessions(source, pooling is None, inputs, {1, hardware.threads}), pooling)
    from models.torch_runner import TorchRunner

    return TorchRunner(source, pooling, hardware)


def in_given_order(batches: Sequence[Sequence[int]], results: Sequence[Floats]) -> Floats:
    return np.concatenate(results)[np.argsort(np.concatenate(batches))]


class OnnxRunner:
    """A lone sequence gets all threads, for latency. Several batches get one each, which wastes less."""

    def __init__(self, sessions_by_threads: Mapping[int, Any], pooling: Pooling | None) -> None:
        self._sessions = sessions_by_threads
        self._pooling = pooling
        self._threads = ThreadPoolExecutor(max(sessions_by_threads))

    def run(self, ids: Tokens, types: Tokens) -> Floats:
        def forward(rows: list[int], threads: int = 1) -> Floats:
            inputs = {"ids": np.array([ids[row] for row in rows]), "types": np.array([types[row] for row in rows])}
            output: Floats = self._sessions[threads].run(None, inputs)[0]
            if self._pooling and output.ndim == 3:  # an exported model may have pooled already
                return self._pooling(output)
            return output.reshape(len(rows), -1)

        if len(ids) == 1:
            return forward([0], max(self._sessions))
        batches = list(_equal_length_batches(ids))
        return in_given_order(batches, list(self._threads.map(forward, batches)))


def _equal_length_batches(ids: Tokens) -> Iterator[list[int]]:
    """Nothing is padded, so no work is wasted and no row can affect another."""
    by_length = sorted(range(len(ids)), key=lambda row: len(ids[row]))
    for length, group in groupby(by_length, key=lambda row: len(ids[row])):
        rows, size = list(group), max(1, CPU_BATCH_TOKENS // length)
        yield from (rows[start : start + size] for start in range(0, len(rows), size))
