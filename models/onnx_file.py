"""A transformer that someone else exported to ONNX."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from models.errors import ModelError
from models.onnx_builder import session_options


class ExportedModel:
    """Takes the inputs of our own graphs, and gives them the names that transformers' exports use."""

    def __init__(self, file: Path, threads: int) -> None:
        try:
            self._session = onnxruntime.InferenceSession(file, session_options(threads), ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base
            raise ModelError(f"{file} is not a model that ONNX Runtime can load: {error}") from None
        self._names = [given.name for given in self._session.get_inputs()]
        if unknown := set(self._names) - {"input_ids", "attention_mask", "token_type_ids"}:
            raise ModelError(f"{file} wants inputs that a text encoder has no use for: {sorted(unknown)}.")
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

    def run(self, _: None, inputs: Mapping[str, NDArray[np.int64]]) -> Any:
        ids = inputs["ids"]
        named = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": inputs["types"]}
        return self._session.run([self._output], {name: named[name] for name in self._names})
