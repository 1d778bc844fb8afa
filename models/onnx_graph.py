"""Builds an int8 ONNX Runtime session for a BERT or ALBERT checkpoint, without torch.

Plain dynamic quantisation ruins ALBERT, whose few outlier channels swamp the rest, and ties each result to
its batch. Here each token has a scale of its own, and the worst channels are left out.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession
from safetensors.numpy import load_file

from models.files import read_json
from models.onnx_builder import CONTRIB, GraphBuilder

Inputs = Mapping[str, NDArray[np.int64]]
ACTIVATIONS = {"gelu": "BiasGelu", "gelu_new": "FastGelu", "gelu_pytorch_tanh": "FastGelu"}
OUTLIER_RATIO = 8  # channels this much larger than the median stay in full precision
ROLES = ("query", "key", "value", "mix", "mix_norm", "expand", "reduce", "out_norm")
LAYER_WEIGHTS = {
    "bert": (
        "encoder.layer.{layer}.",
        "attention.self.query attention.self.key attention.self.value attention.output.dense "
        "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
    ),
    "albert": (
        "encoder.albert_layer_groups.0.albert_layers.0.",
        "attention.query attention.key attention.value attention.dense "
        "attention.LayerNorm ffn ffn_output full_layer_layer_norm",
    ),
}


def is_supported(folder: Path) -> bool:
    config = read_json(folder / "config.json")
    return (
        config.get("model_type") in LAYER_WEIGHTS
        and config.get("hidden_act") in ACTIVATIONS
        and config.get("position_embedding_type", "absolute") == "absolute"
        and config.get("num_hidden_groups", 1) == config.get("inner_group_num", 1) == 1
        and (folder / "model.safetensors").exists()
    )


def int8_sessions(
    folder: Path, classify: bool, samples: Sequence[Inputs], threads: set[int]
) -> dict[int, InferenceSession]:
    """For each thread count, a session from unpadded `ids` and `types` to logits or to the last hidden states.

    `samples` show where the outliers are.
    """
    config = read_json(folder / "config.json")
    weights = {
        name.removeprefix(config["model_type"] + "."): array.astype(np.float32, copy=False)
        for name, array in load_file(folder / "model.safetensors").items()
    }
    graph = _Transformer(config, weights, _channel_sizes(_Transformer(config, weights, None), samples))
    output = graph.classify() if classify else graph.encode()
    return {count: graph.session([output], count) for count in threads}


def _channel_sizes(exact: "_Transformer", samples: Sequence[Inputs]) -> dict[str, NDArray[np.float32]]:
    """How large each input channel of each matrix gets, in full precision."""
    exact.encode()
    tensors = sorted({tensor for _, tensor in exact.matrix_inputs})
    session = exact.session(tensors)
    seen = defaultdict(list)
    for sample in samples:
        values = dict(zip(tensors, session.run(None, dict(sample)), strict=True))
        for name, tensor in exact.matrix_inputs:
            seen[name].append(np.square(np.square(values[tensor][0])).mean(axis=0))
    sizes = {name: np.mean(powers, axis=0) ** 0.25 for name, powers in seen.items()}
    return {name: np.maximum(size, np.median(size)) for name, size in sizes.items()}


@cache
def _signed_products_saturate() -> bool:
    """Without VNNI, x86 adds pairs of unsigned-by-signed products in 16 bits, and clips them."""
    graph = GraphBuilder()
    activations = graph.node("Cast", "ids", to=2)  # uint8
    product = graph.node("MatMulInteger", activations, graph.constant("weights", np.full((64, 64), 127, np.int8)))
    rows = np.full((8, 64), 255)
    (sums,) = graph.session([graph.node("Cast", product, to=1)]).run(None, {"ids": rows, "types": rows})
    return bool((sums != 255 * 127 * 64).any())


class _Transformer(GraphBuilder):
    def __init__(
        self,
        config: Mapping[str, Any],
        weights: Mapping[str, NDArray[Any]],
        channel_sizes: Mapping[str, NDArray[np.float32]] | None,
    ) -> None:
        super().__init__()
        self.matrix_inputs: list[tuple[str, str]] = []
        self._config = config
        self._weights = weights
        self._channel_sizes = channel_sizes
        self._quantised: dict[str, tuple[str, str]] = {}

    def classify(self) -> str:
        pooler = "pooler" if self._config["model_type"] == "albert" else "pooler.dense"
        pooled = self.node("Tanh", self._dense(self.encode(first_token_only=True), pooler, exact=True))
        return self._dense(pooled, "classifier", exact=True)

    def encode(self, first_token_only: bool = False) -> str:
        hidden = self._embed()
        prefix, names = LAYER_WEIGHTS[self._config["model_type"]]
        layers = self._config["num_hidden_layers"]
        for layer in range(layers):
            part = {role: prefix.format(layer=layer) + name for role, name in zip(ROLES, names.split(), strict=True)}
            asking = hidden
            if first_token_only and layer == layers - 1:  # the head reads no other token
                asking = self.node("Gather", hidden, self.constant("first", np.array([0])), axis=1)
            hidden = self._layer(asking, hidden, part)
        return hidden

    def _embed(self) -> str:
        length = self.node("Shape", "ids", start=1, end=2)
        start = self.constant("first", np.array([0]))
        positions = self.node("Slice", self._weight("embeddings.position_embeddings.weight"), start, length, start)
        words = self.node("Gather", self._weight("embeddings.word_embeddings.weight"), "ids")
        types = self.node("Gather", self._weight("embeddings.token_type_embeddings.weight"), "types")
        hidden = self._add_and_norm(self.node("Add", words, positions), types, "embeddings.LayerNorm")
        if self._config["model_type"] == "albert":
            return self._dense(hidden, "encoder.embedding_hidden_mapping_in", exact=True)
        return hidden

    def _layer(self, asking: str, hidden: str, part: dict[str, str]) -> str:
        attended = self.node(
            "MultiHeadAttention",
            self._dense(asking, part["query"]),
            self._multiply(hidden, part["key"]),  # its bias adds the same to each of a query's scores
            self._dense(hidden, part["value"]),
            domain=CONTRIB,
            num_heads=self._config["num_attention_heads"],
        )
        mixed = self._add_and_norm(self._dense(attended, part["mix"]), asking, part["mix_norm"])
        expanded = self.node(
            ACTIVATIONS[self._config["hidden_act"]],
            self._multiply(mixed, part["expand"]),
            self._weight(f"{part['expand']}.bias"),
            domain=CONTRIB,
        )
        return self._add_and_norm(self._dense(expanded, part["reduce"]), mixed, part["out_norm"])

    def _add_and_norm(self, x: str, residual: str, name: str) -> str:
        scale, shift = self._weight(f"{name}.weight"), self._weight(f"{name}.bias")
        epsilon = self._config["layer_norm_eps"]
        return self.node("LayerNormalization", self.node("Add", x, residual), scale, shift, epsilon=epsilon)

    def _dense(self, x: str, name: str, exact: bool = False) -> str:
        return self.node("Add", self._multiply(x, name, exact), self._weight(f"{name}.bias"))

    def _multiply(self, x: str, name: str, exact: bool = False) -> str:
        matrix = self._weights[f"{name}.weight"].T
        if exact or self._channel_sizes is None:
            self.matrix_inputs.append((name, x))
            return self.node("MatMul", x, self.constant(f"{name}.matrix", matrix))
        sizes = self._channel_sizes[name]
        outliers = np.flatnonzero(sizes > OUTLIER_RATIO * np.median(sizes))
        product = self._int8_multiply(x, name, matrix, np.sqrt(sizes), ~np.isin(np.arange(len(sizes)), outliers))
        if not len(outliers):
            return product
        large = self.node("Gather", x, self.constant(f"{name}.outliers", outliers), axis=2)
        return self.node("Add", product, self.node("MatMul", large, self.constant(f"{name}.rows", matrix[outliers])))

    def _int8_multiply(
        self, x: str, name: str, matrix: NDArray[Any], smoothing: NDArray[Any], included: NDArray[Any]
    ) -> str:
        """Dividing channels by `smoothing`, and multiplying their weights, shares the error between the factors."""
        step = self.constant("step", np.array(1 / 127, np.float32))
        zero = self.constant("zero", np.array(128, np.uint8))
        if x not in self._quantised:  # query, key and value share one input
            smooth = self.node("Mul", x, self.constant(f"{name}.smoothing", included / smoothing))
            peak = self.node("ReduceMax", self.node("Abs", smooth), self.constant("last", np.array([-1])))
            self._quantised[x] = (
                self.node("QuantizeLinear", self.node("Mul", smooth, self.node("Reciprocal", peak)), step, zero),
                peak,
            )
        codes, peak = self._quantised[x]
        matrix = matrix * (included * smoothing)[:, None]
        scales = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / 127
        levels, unsigned = np.rint(matrix / scales), _signed_products_saturate()
        weights = self.constant(
            f"{name}.codes", (levels + 128).astype(np.uint8) if unsigned else levels.astype(np.int8)
        )
        inputs = (codes, weights, step, self.constant(f"{name}.scales", scales), zero, zero if unsigned else "")
        return self.node("Mul", self.node("MatMulIntegerToFloat", *inputs, domain=CONTRIB), peak)

    def _weight(self, name: str) -> str:
        return self.constant(name, self._weights[name])
