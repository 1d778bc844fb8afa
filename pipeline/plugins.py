"""Users' own classes, named by import path."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from pipeline.errors import ParacacheError

IMPORT_PATH = r"[\w.]+:[\w.]+"


def plugin_class(path: str, method: str) -> Any:
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ParacacheError(f"Cannot import {path!r}: {error}. Install it, or add its folder to PYTHONPATH.") from None
    if not callable(getattr(found, method, None)):
        raise ParacacheError(f"{path!r} must be a class with a method `{method}`.")
    return found


def load_plugin(path: str, method: str, options: Mapping[str, object]) -> Any:
    return plugin_class(path, method)(**options)
