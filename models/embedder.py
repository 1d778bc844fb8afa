"""Sentence embeddings from a local sentence-transformers checkpoint."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from safetensors.numpy import load_file

from models.checkpoint import Checkpoint, Runtime
from models.errors import ModelError
from models.files import fingerprint, read_json
from models.runners import SAMPLE_PAIRS, Floats, Hardware, Pooling, load_runner

# Each token's weight, up to a factor, from the tokens' places.
POOLINGS: dict[str, Callable[[Floats], Any]] = {
    **dict.fromkeys(("mean", "mean_sqrt_len", "max"), np.ones_like),
    "weightedmean": lambda places: places + 1,
    "cls": lambda places: places == places[0],
    "lasttoken": lambda places: places == places[-1],
}
ACTIVATIONS: dict[str, Callable[[Floats], Any]] = {"Tanh": np.tanh, "Identity": np.asarray}
KNOWN_MODULES = {"Transformer", "Pooling", "Dense", "Normalize"}


class EmbeddingModel(Checkpoint):
    def __init__(self, name: str, prompt: str | None = None, runtime: Runtime = "local") -> None:
        super().__init__(name, runtime)
        modules = [
            (module["type"].rsplit(".", 1)[-1], self.folder / module["path"])
            for module in read_json(self.folder / "modules.json")
        ]
        if unknown := dict(modules).keys() - KNOWN_MODULES:
            raise ModelError(f"The embedder {name!r} uses modules that are not supported: {sorted(unknown)}.")
        pooling = read_json(dict(modules)["Pooling"] / "config.json") if "Pooling" in dict(modules) else {}
        self.pooling = _pooling_name(name, pooling)
        self.prompt = _own_prompt(self.folder) if prompt is None else prompt
        self.pools_prompt = not self.prompt or pooling.get("include_prompt", True)
        self.dense_layers = [folder for kind, folder in modules if kind == "Dense" and self.source.is_dir()]
        weights = [*self.weights, *(folder / "model.safetensors" for folder in self.dense_layers)]
        self.fingerprint = fingerprint(weights, self.pooling, self.prompt, *["apart"] * (not self.pools_prompt))


class LocalEmbedder:
    def __init__(self, model: EmbeddingModel, hardware: Hardware) -> None:
        self.fingerprint = model.fingerprint
        self._model = model
        self._tokenizer = model.tokenizer
        encodings = self._tokenizer.encode_batch([model.prompt + text for pair in SAMPLE_PAIRS for text in pair])
        samples = ((encoding.ids, encoding.type_ids) for encoding in encodings)
        self._runner = load_runner(model.source, _pooling(model), hardware, samples, model.in_torch)
        self._dense_layers = [_dense_layer(folder) for folder in model.dense_layers]

    def encode(self, texts: Sequence[str]) -> list[Floats | None]:
        """A unit vector for each text, or None for one that the model cannot read whole."""
        encodings = self._tokenizer.encode_batch_fast([self._model.prompt + text for text in texts])
        readable = {
            row: ids for row, ids in enumerate(encoding.ids for encoding in encodings) if self._model.reads_whole(ids)
        }
        if not readable:
            return [None] * len(texts)
        vectors = self._runner.run(list(readable.values()), [[0] * len(ids) for ids in readable.values()])
        for layer in self._dense_layers:
            vectors = layer(vectors)
        by_row = dict(zip(readable, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), strict=True))
        return [by_row.get(row) for row in range(len(texts))]


def _pooling_name(name: str, config: dict[str, Any]) -> str:
    flagged = [
        key.removeprefix("pooling_mode_") for key, on in config.items() if key.startswith("pooling_mode_") and on
    ]
    mode = str(config.get("pooling_mode") or "+".join(flagged) or "mean").removesuffix("_tokens").removesuffix("_token")
    if mode not in POOLINGS:
        raise ModelError(f"The embedder {name!r} must pool by one of {list(POOLINGS)}; it has {config}.")
    return mode


def _pooling(model: EmbeddingModel) -> Pooling:
    skipped = 0 if model.pools_prompt else len(model.tokenizer.encode(model.prompt).ids) - 1

    @cache
    def weights(length: int) -> Floats:
        start, all_tokens = min(skipped, length - 1), np.zeros(length, np.float32)
        all_tokens[start:] = POOLINGS[model.pooling](np.arange(start, length, dtype=np.float32))
        total = all_tokens.sum()
        return cast(Floats, all_tokens / (np.sqrt(total) if model.pooling == "mean_sqrt_len" else total))

    return Pooling(weights, by_maximum=model.pooling == "max")


def _dense_layer(folder: Path) -> Callable[[Floats], Floats]:
    activation = read_json(folder / "config.json")["activation_function"].rsplit(".", 1)[-1]
    if activation not in ACTIVATIONS:
        raise ModelError(f"The embedder's dense layer must end in one of {list(ACTIVATIONS)}, not {activation}.")
    weights = load_file(folder / "model.safetensors")
    return lambda vectors: ACTIVATIONS[activation](vectors @ weights["linear.weight"].T + weights.get("linear.bias", 0))


def _own_prompt(folder: Path) -> str:
    config = read_json(folder / "config_sentence_transformers.json")
    return str(config.get("prompts", {}).get(config.get("default_prompt_name") or "query") or "")
