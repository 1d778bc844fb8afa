"""The settings of each deployment."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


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


class EmbedderOptions(StageOptions):
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    prompt: str | None = None


class EvaluatorOptions(StageOptions):
    model: str | None = None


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
    embedder: EmbedderOptions = EmbedderOptions()
    evaluator: EvaluatorOptions = EvaluatorOptions()
    thresholds: dict[Literal["strict", "broad"], ThresholdOptions] = {}
    english_only: bool = True
