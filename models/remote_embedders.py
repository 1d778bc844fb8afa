"""Embeddings from a service, through its makers' own SDK."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from models.errors import ModelError

TIMEOUT_SECONDS = 30
RETRIES = 3
REFUSED_INPUT = (400, 413, 422)
PROBE = "Hello"


@dataclass(frozen=True)
class Service:
    model: str
    url: str | None = None  # None for the provider's own
    key: str | None = None


class RemoteEmbedder(ABC):
    most_texts: int

    def encode(self, texts: Sequence[str]) -> list[Sequence[float] | None]:
        """A vector for each text, or None for one that the service refuses, as it does one that is too long."""
        batches = (list(texts[start : start + self.most_texts]) for start in range(0, len(texts), self.most_texts))
        return [vector for batch in batches for vector in self._sparing_the_rest(batch)]

    def _sparing_the_rest(self, texts: list[str]) -> Sequence[Sequence[float] | None]:
        try:
            vectors = self._embed(texts)
        except Exception as error:  # each SDK has a tree of its own
            status = getattr(error, "status_code", None) or getattr(getattr(error, "response", None), "status_code", 0)
            if status not in REFUSED_INPUT or texts == [PROBE]:
                cause = f"status {status}" if status else type(error).__name__  # its message may quote a prompt
                raise ModelError(f"The embedding service failed ({cause}). Check its url, model and key.") from None
            self._sparing_the_rest([PROBE])  # a wrong model name is a 400 too
            half = len(texts) // 2
            return [*self._sparing_the_rest(texts[:half]), *self._sparing_the_rest(texts[half:])] if half else [None]
        if len(vectors) != len(texts):
            raise ModelError("The embedding service did not return one vector for each text.")
        return vectors

    @abstractmethod
    def _embed(self, texts: list[str]) -> Sequence[Sequence[float]]: ...


def openai_client(service: Service) -> Any:
    import openai

    url = service.url or "https://api.openai.com/v1"
    return openai.OpenAI(base_url=url, api_key=service.key or "none", timeout=TIMEOUT_SECONDS, max_retries=RETRIES)


class OpenAIEmbedder(RemoteEmbedder):
    most_texts = 64  # of at most 1,000 characters each, which stays within 300,000 tokens a call

    def __init__(self, service: Service) -> None:
        self._client, self._model = openai_client(service), service.model

    def _embed(self, texts: list[str]) -> Sequence[Sequence[float]]:
        rows = self._client.embeddings.create(model=self._model, input=texts).data
        return [row.embedding for row in sorted(rows, key=lambda row: row.index)]


class CohereEmbedder(RemoteEmbedder):
    most_texts = 96

    def __init__(self, service: Service) -> None:
        try:
            import cohere
        except ImportError:
            raise ModelError("This embedder needs Paracache's [cohere] extra.") from None
        url = service.url or "https://api.cohere.com"
        self._client = cohere.ClientV2(service.key or "none", base_url=url, timeout=TIMEOUT_SECONDS)
        self._model = service.model

    def _embed(self, texts: list[str]) -> Sequence[Sequence[float]]:
        reply = self._client.embed(
            model=self._model,
            texts=texts,
            input_type="search_query",  # both sides of a match are questions
            embedding_types=["float"],
            truncate="NONE",
            request_options={"max_retries": RETRIES},
        )
        return reply.embeddings.float_ or []


class HuggingFaceEmbedder(RemoteEmbedder):
    most_texts = 32  # the default limit of Text Embeddings Inference

    def __init__(self, service: Service) -> None:
        from huggingface_hub import InferenceClient

        hosted = f"https://router.huggingface.co/hf-inference/models/{service.model}/pipeline/feature-extraction"
        self._client = InferenceClient(service.url or hosted, api_key=service.key or "none", timeout=TIMEOUT_SECONDS)

    def _embed(self, texts: list[str]) -> Sequence[Sequence[float]]:
        from huggingface_hub.errors import HfHubHTTPError

        for attempt in range(RETRIES + 1):  # this SDK makes no retries, and a model that is loading gives 503
            try:
                vectors = self._client.feature_extraction(texts, truncate=False)
                break
            except HfHubHTTPError as error:
                if attempt == RETRIES or error.response.status_code not in (429, 502, 503):
                    raise
                time.sleep(0.5 * 2**attempt)
        return list(vectors) if vectors.ndim == 2 else []
