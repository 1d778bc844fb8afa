"""The settings under `args` in config.yaml."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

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
    return parse_settings(_read_config(path)[1])


def read_port(path: Path | None) -> int:
    return int((_read_config(path)[0].get("http_options") or {}).get("port", 8000))


def _read_config(path: Path | None) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The whole file, and our application's `args`."""
    if path is None and not (DEFAULT_FILE.exists() and IMPORT_PATH.encode() in DEFAULT_FILE.read_bytes()):
        return {}, None
    path = path or DEFAULT_FILE
    try:
        config = yaml.safe_load(path.read_bytes())
        return config, next(app.get("args") for app in config["applications"] if app["import_path"] == IMPORT_PATH)
    except yaml.YAMLError as error:
        raise ParacacheError(f"{path} is not valid YAML: {error}") from None
    except (KeyError, TypeError, StopIteration):
        raise ParacacheError(f"{path} has no application with `import_path: {IMPORT_PATH}`.") from None
