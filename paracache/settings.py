"""The settings under `args` in config.yaml."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError, field_validator

from deployments.options import GatewayOptions, LLMOptions, MatchingOptions, SearchOptions
from pipeline.errors import ParacacheError
from pipeline.policy import Policy
from pipeline.store.capacity import Capacity

IMPORT_PATH = "paracache.app:build"
DEFAULT_FILE = Path("config.yaml")


class Settings(Policy, Capacity, MatchingOptions):
    gateway: GatewayOptions = GatewayOptions()
    search: SearchOptions = SearchOptions()
    llm: LLMOptions = LLMOptions()

    @field_validator("embedder", "evaluator", mode="before")
    @classmethod
    def _model_alone(cls, value: object) -> object:
        return {"model": value} if isinstance(value, str) else value


def parse_settings(args: Mapping[str, Any] | None) -> Settings:
    try:
        return Settings.model_validate(args or {})
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc']))}: "
            + ("unknown setting" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        )
        raise ParacacheError(f"Invalid settings. {'; '.join(problems)}.") from None


def read_settings(path: Path | None) -> Settings:
    """The settings that the server would use: those of `path`, else of ./config.yaml, else the defaults."""
    if path is None and not (DEFAULT_FILE.exists() and IMPORT_PATH.encode() in DEFAULT_FILE.read_bytes()):
        return Settings()
    path = path or DEFAULT_FILE
    try:
        config = yaml.safe_load(path.read_bytes())
        args = next(app.get("args") for app in config["applications"] if app["import_path"] == IMPORT_PATH)
    except yaml.YAMLError as error:
        raise ParacacheError(f"{path} is not valid YAML: {error}") from None
    except (KeyError, TypeError, StopIteration):
        raise ParacacheError(f"{path} has no application with `import_path: {IMPORT_PATH}`.") from None
    return parse_settings(args)
