"""The settings that decide what is served and stored."""

from pydantic import BaseModel, ByteSize, ConfigDict, Field, JsonValue, field_validator, model_validator

from pipeline.directives import Mode
from pipeline.plugins import IMPORT_PATH


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Price(Options):
    """For a million tokens."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(0, ge=0, allow_inf_nan=False)


class PostProcessorOptions(Options):
    kind: str = Field("most-similar", pattern=f"^(most-similar|temperature|{IMPORT_PATH})$")
    max_answers: int = Field(5, ge=2, le=100)
    options: dict[str, JsonValue] = {}


class AuditOptions(Options):
    rate: float = Field(0.05, ge=0, le=1)
    max_wrong: float = Field(0.01, gt=0, lt=1)
    judge: str | None = None
    max_judge_calls_a_day: int = Field(200, ge=0)


class Policy(Options):
    mode: Mode = "strict"
    ttl_seconds: float = Field(24 * 3600, gt=0)
    top_k: int = Field(5, ge=1, le=32)
    share_across_users: bool = False
    shadow: bool = False
    replay: bool = False
    post_processor: PostProcessorOptions = PostProcessorOptions()
    audit: AuditOptions = AuditOptions()
    prices: dict[str, Price] = {}
    stage_deadline_seconds: float = Field(2.0, gt=0)
    max_request_bytes: ByteSize = Field(ByteSize(64 * 2**20), ge=1)
    max_answer_bytes: ByteSize = Field(ByteSize(8 * 2**20), ge=1)
    forward_headers: tuple[str, ...] = ()

    @field_validator("post_processor", mode="before")
    @classmethod
    def _kind_alone(cls, value: object) -> object:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _replay_calls_no_upstream(self) -> "Policy":
        if self.replay and (self.shadow or self.audit.judge):
            raise ValueError("`replay` never calls the upstream, which `shadow` and `audit.judge` must")
        return self
