"""Thresholds and the TTL, changed through the store so that no replica restarts."""

from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict, Field

from pipeline.matching import Matcher, Threshold


class LiveSettings(BaseModel):
    """In a change, null returns a setting to its configured value."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    strict_score: float | None = Field(None, ge=0, le=1)
    strict_similarity: float | None = Field(None, ge=0, le=1)
    broad_score: float | None = Field(None, ge=0, le=1)
    broad_similarity: float | None = Field(None, ge=0, le=1)
    ttl_seconds: float | None = Field(None, gt=0)
    max_wrong: float | None = Field(None, gt=0, lt=1)


def stored_name(name: str, matcher: Matcher) -> str:
    """A threshold belongs to the model that it was set for, and lapses with it."""
    owners = {"score": matcher.evaluator, "similarity": matcher.embedder}
    return f"{name}@{owners.get(name.rpartition('_')[2], '')}"


def apply_thresholds(matcher: Matcher, overrides: Mapping[str, float]) -> None:
    matcher.thresholds = {
        mode: Threshold(
            **{part: overrides.get(stored_name(f"{mode}_{part}", matcher), value) for part, value in threshold}
        )
        for mode, threshold in matcher.configured.items()
    }
