"""The runner for GPUs, and for architectures that the ONNX graph does not cover."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, logging

from models.runners import CPU_BATCH_TOKENS, Floats, Hardware, Pooling, Tokens, in_given_order

GPU_BATCH_TOKENS = 32_768


class TorchRunner:
    def __init__(self, folder: Path, pooling: Pooling | None, hardware: Hardware) -> None:
        torch.set_num_threads(hardware.threads)
        logging.disable_progress_bar()
        on_gpu = hardware.device == "cuda"
        loader: Any = AutoModel if pooling else AutoModelForSequenceClassification
        dtype = torch.float16 if on_gpu else torch.float32
        self._model = loader.from_pretrained(folder, dtype=dtype).to(hardware.device).eval()
        self._has_types = getattr(self._model.config, "type_vocab_size", 0) > 1
        self._pooling = pooling
        self._device = hardware.device
        self._batch_tokens = GPU_BATCH_TOKENS if on_gpu else CPU_BATCH_TOKENS

    @torch.inference_mode()
    def run(self, ids: Tokens, types: Tokens) -> Floats:
        batches = list(self._similar_length_batches(ids))
        # Results stay on the device until all are queued, so padding a batch overlaps the one before it.
        results = [self._forward([ids[row] for row in rows], [types[row] for row in rows]) for rows in batches]
        return in_given_order(batches, [result.cpu().numpy() for result in results])

    def _similar_length_batches(self, ids: Tokens) -> Iterator[list[int]]:
        longest_first = sorted(range(len(ids)), key=lambda row: -len(ids[row]))
        start = 0
        while start < len(ids):
            size = max(1, self._batch_tokens // len(ids[longest_first[start]]))
            yield longest_first[start : start + size]
            start += size

    def _forward(self, ids: Tokens, types: Tokens) -> torch.Tensor:
        lengths = np.array([len(row) for row in ids])
        mask = np.arange(lengths.max()) < lengths[:, None]

        def padded(rows: Any, dtype: type) -> torch.Tensor:
            array: Any = np.zeros(mask.shape, dtype)
            array[mask] = np.concatenate(rows)
            return torch.from_numpy(array).to(self._device)

        inputs = {"input_ids": padded(ids, np.int64), "attention_mask": torch.from_numpy(mask).to(self._device).long()}
        if self._has_types:
            inputs["token_type_ids"] = padded(types, np.int64)
        output: torch.Tensor = self._model(**inputs)[0].float()
        if self._pooling is None:
            return output
        weights = padded([self._pooling.weights(length) for length in lengths], np.float32)
        if self._pooling.by_maximum:
            return output.masked_fill(weights[..., None] == 0, -torch.inf).amax(dim=1)
        return torch.einsum("bt,bth->bh", weights, output)
