"""The settings that decide what is served and stored."""

from pydantic import BaseModel, ByteSize, ConfigDict, Field

from pipeline.directives import Mode


class Policy(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    mode: Mode = "strict"
    ttl_seconds: float = Field(24 * 3600, gt=0)
    top_k: int = Field(5, ge=1, le=32)
    share_across_users: bool = False
    stage_deadline_seconds: float = Field(2.0, gt=0)
    max_request_bytes: ByteSize = Field(ByteSize(64 * 2**20), ge=1)
    max_answer_bytes: ByteSize = Field(ByteSize(8 * 2**20), ge=1)
    forward_headers: tuple[str, ...] = ()
