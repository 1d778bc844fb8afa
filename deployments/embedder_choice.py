"""From settings to an embedder. Nothing here needs Ray, so the command line uses it too."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

import numpy as np

from deployments.options import DEFAULT_EMBEDDER, LOCAL_KINDS, EmbedderOptions, ModelOptions
from models import remote_embedders
from models.checkpoint import Runtime
from models.embedder import EmbeddingModel, LocalEmbedder
from models.files import fingerprint
from models.runners import Hardware
from pipeline.entries import pack_vector
from pipeline.errors import ParacacheError
from pipeline.plugins import load_plugin, plugin_class

# Each service's class, and where its key is looked for. A key goes to another URL only if `key_env` names it.
SERVICES: dict[str, tuple[Callable[[remote_embedders.Service], "Encoder"], str]] = {
    "openai": (remote_embedders.OpenAIEmbedder, "OPENAI_API_KEY"),
    "cohere": (remote_embedders.CohereEmbedder, "CO_API_KEY"),
    "huggingface": (remote_embedders.HuggingFaceEmbedder, "HF_TOKEN"),
}


class Encoder(Protocol):
    def encode(self, texts: Sequence[str]) -> Sequence[Any]:
        """A vector for each text, or None for one that cannot be read whole."""


def this_machine() -> Hardware:
    return Hardware(threads=min(os.cpu_count() or 1, 4))


def embedder_fingerprint(options: EmbedderOptions) -> str:
    if options.kind in LOCAL_KINDS:
        return _local_model(options).fingerprint
    if options.is_remote:
        return fingerprint([], options.kind, options.url, options.model, options.prompt)
    return plugin_fingerprint(options, "encode", options.prompt)


def plugin_fingerprint(options: ModelOptions, method: str, *more: object) -> str:
    version = getattr(plugin_class(options.kind, method), "version", None)
    return fingerprint([], options.kind, version, options.model, sorted(options.options.items()), *more)


class PackedEmbedder:
    """Gives unit vectors in the form that is stored and sent."""

    def __init__(self, options: EmbedderOptions, hardware: Hardware, expected: str | None = None) -> None:
        self.fingerprint = embedder_fingerprint(options)
        if expected not in (None, self.fingerprint):
            raise ParacacheError("The embedder has other weights here than where it was chosen.")
        self._encoder = _encoder(options, hardware)
        self._prompt = "" if options.kind in LOCAL_KINDS else options.prompt or ""  # a local model adds its own

    def __call__(self, texts: Sequence[str]) -> list[bytes | None]:
        vectors = self._encoder.encode([self._prompt + text for text in texts])
        return [None if vector is None else _packed(vector) for _, vector in zip(texts, vectors, strict=True)]


def _packed(vector: Any) -> bytes | None:
    values = np.asarray(vector, np.float32)
    length = float(values @ values) ** 0.5
    return pack_vector(values / length) if 0 < length < np.inf else None


def _encoder(options: EmbedderOptions, hardware: Hardware) -> Encoder:
    if options.kind in LOCAL_KINDS:
        return LocalEmbedder(_local_model(options), hardware)
    if options.is_remote:
        client, usual_key = SERVICES[options.kind]
        key = os.environ.get(options.key_env or ("" if options.url else usual_key))
        if not key and (options.key_env or not options.url):
            raise ParacacheError(f"The embedder needs a key in {options.key_env or usual_key}.")
        return client(remote_embedders.Service(options.model or "", options.url, key))
    return cast(Encoder, load_plugin(options.kind, "encode", options.options))


def _local_model(options: EmbedderOptions) -> EmbeddingModel:
    return EmbeddingModel(options.model or DEFAULT_EMBEDDER, options.prompt, cast(Runtime, options.kind))
