"""The settings of each deployment."""

import re
from typing import Literal

from pydantic import Field, JsonValue, field_validator, model_validator

from pipeline.guards.language import ENGLISH, Languages
from pipeline.plugins import IMPORT_PATH
from pipeline.policy import Options
from pipeline.upstreams import DEFAULT, DEFAULT_ANTHROPIC, LOCAL, Upstream

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
LOCAL_KINDS = ("local", "torch", "onnx")
WITHOUT_A_MODEL = ("exact", "distance")


class Scaling(Options):
    """Whatever is None is chosen from the cluster's size."""

    min_replicas: int = Field(1, ge=1)
    max_replicas: int | None = Field(None, ge=1)
    target_ongoing_requests: float | None = Field(None, gt=0)
    upscale_delay_seconds: float = Field(20, ge=0)
    downscale_delay_seconds: float = Field(300, ge=0)
    cpus: float = Field(0, ge=0)  # Ray's default of 1 would leave replicas pending on a laptop
    gpus: float | None = Field(None, ge=0, le=1)
    threads: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _range_is_in_order(self) -> "Scaling":
        if self.max_replicas is not None and self.max_replicas < self.min_replicas:
            raise ValueError("max_replicas is below min_replicas")
        return self


class StageOptions(Scaling):
    max_batch: int = Field(32, ge=1)
    max_waiting: int = Field(1024, ge=1)


class GatewayOptions(Scaling):
    max_in_flight: int = Field(2048, ge=1)


class ModelOptions(StageOptions):
    kind: str
    model: str | None = None
    options: dict[str, JsonValue] = {}  # for a class of the user's own

    @model_validator(mode="before")
    @classmethod
    def _one_word(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        return {"kind" if value in WITHOUT_A_MODEL or re.fullmatch(IMPORT_PATH, value) else "model": value}

    @model_validator(mode="after")
    def _service_has_a_model(self) -> "ModelOptions":
        if self.is_remote and not self.model:
            raise ValueError(f"the kind {self.kind} needs a `model`")
        return self

    @property
    def is_remote(self) -> bool:
        return self.kind in ("openai", "cohere", "huggingface", "llm")


class EmbedderOptions(ModelOptions):
    kind: str = Field("local", pattern=f"^(local|torch|onnx|openai|cohere|huggingface|{IMPORT_PATH})$")
    prompt: str | None = None
    url: str | None = Field(None, pattern=r"^https?://[^@?]+$")
    key_env: str | None = None


class EvaluatorOptions(ModelOptions):
    kind: str = Field("local", pattern=f"^(local|torch|onnx|exact|distance|llm|{IMPORT_PATH})$")


class SearchOptions(StageOptions):
    shards: int = Field(2, ge=1, le=256)
    snapshots: str | None = None
    milvus: str | None = Field(None, pattern=r"^https?://[^@]+$")  # a server, since replicas cannot share a file


class LLMOptions(Scaling):
    local_model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    max_in_flight: int = Field(1024, ge=1)
    timeout_seconds: float = Field(600, gt=0)


class ThresholdOptions(Options):
    similarity: float | None = Field(None, ge=0, le=1)
    score: float | None = Field(None, ge=0, le=1)


class MatchingOptions(Options):
    """The models, and the upstreams, at which an LLM judge is found."""

    embedder: EmbedderOptions = EmbedderOptions()
    evaluator: EvaluatorOptions = EvaluatorOptions()
    thresholds: dict[Literal["strict", "broad"], ThresholdOptions] = {}
    languages: Languages = Field(ENGLISH, min_length=1)
    upstreams: tuple[Upstream, ...] = ()

    @field_validator("upstreams")
    @classmethod
    def _names_are_distinct(cls, upstreams: tuple[Upstream, ...]) -> tuple[Upstream, ...]:
        names = [*(upstream.name for upstream in upstreams), DEFAULT, DEFAULT_ANTHROPIC, LOCAL]
        if len(set(names)) < len(names):
            raise ValueError(f"each needs a name of its own, other than {DEFAULT}, {DEFAULT_ANTHROPIC} and {LOCAL}")
        return upstreams
