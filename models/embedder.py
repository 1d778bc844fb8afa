"""Sentence embeddings from a local sentence-transformers checkpoint."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from models.checkpoint import Checkpoint, Runtime
from models.errors import ModelError
from models.files import fingerprint, read_json
from models.runners import SAMPLE_PAIRS, Floats, Hardware, Pooling, load_runner

POOLINGS: dict[str, Pooling] = {
    "mean": cache(lambda length: np.full(length, 1 / length, np.float32)),
    "cls": lambda length: np.eye(1, length, 0, np.float32)[0],
    "lasttoken": lambda length: np.eye(1, length, length - 1, np.float32)[0],
}
KNOWN_MODULES = {"Transformer", "Pooling", "Normalize"}


class EmbeddingModel(Checkpoint):
    def __init__(self, name: str, prompt: str | None = None, runtime: Runtime = "local") -> None:
        super().__init__(name, runtime)
        self.pooling = _pooling_name(name, self.folder)
        self.prompt = _own_prompt(self.folder) if prompt is None else prompt
        self.fingerprint = fingerprint(self.weights, self.pooling, self.prompt)


class LocalEmbedder:
    def __init__(self, model: EmbeddingModel, hardware: Hardware) -> None:
        self.fingerprint = model.fingerprint
        self._model = model
        self._tokenizer = model.tokenizer
        encodings = self._tokenizer.encode_batch([model.prompt + text for pair in SAMPLE_PAIRS for text in pair])
        samples = ((encoding.ids, encoding.type_ids) for encoding in encodings)
        self._runner = load_runner(model.source, POOLINGS[model.pooling], hardware, samples, model.in_torch)

    def encode(self, texts: Sequence[str]) -> list[Floats | None]:
        """A unit vector for each text, or None for one that the model cannot read whole."""
        encodings = self._tokenizer.encode_batch_fast([self._model.prompt + text for text in texts])
        readable = {
            row: ids for row, ids in enumerate(encoding.ids for encoding in encodings) if self._model.reads_whole(ids)
        }
        if not readable:
            return [None] * len(texts)
        vectors = self._runner.run(list(readable.values()), [[0] * len(ids) for ids in readable.values()])
        by_row = dict(zip(readable, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), strict=True))
        return [by_row.get(row) for row in range(len(texts))]


def _pooling_name(name: str, folder: Path) -> str:
    modules = {module["type"].rsplit(".", 1)[-1]: module["path"] for module in read_json(folder / "modules.json")}
    if unknown := modules.keys() - KNOWN_MODULES:
        raise ModelError(f"The embedder {name!r} uses modules that are not supported: {sorted(unknown)}.")
    if "Pooling" not in modules:
        return "mean"
    config = read_json(folder / modules["Pooling"] / "config.json")
    flagged = [
        key.removeprefix("pooling_mode_") for key, on in config.items() if key.startswith("pooling_mode_") and on
    ]
    mode = str(config.get("pooling_mode") or "+".join(flagged)).removesuffix("_tokens").removesuffix("_token")
    if mode not in POOLINGS or not config.get("include_prompt", True):
        raise ModelError(f"The embedder {name!r} must pool all tokens by one of {list(POOLINGS)}; it has {config}.")
    return mode


def _own_prompt(folder: Path) -> str:
    config = read_json(folder / "config_sentence_transformers.json")
    return str(config.get("prompts", {}).get(config.get("default_prompt_name") or "query") or "")
