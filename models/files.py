"""Finds a model's files, and names their contents."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from models.errors import ModelError

SAFETENSORS = ("model*.safetensors", "*/model.safetensors")


def locate(name: str, weights: Sequence[str] = SAFETENSORS) -> Path:
    """The folder of a model given by folder or by hub name, which is downloaded on first use."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    from huggingface_hub import snapshot_download

    wanted = ["*.json", "*.json.gz", *weights]
    # A model that is here is not fetched again: a start needs no network, and new weights never arrive unasked.
    with suppress(OSError, ValueError):
        cached = Path(snapshot_download(name, allow_patterns=wanted, local_files_only=True))
        has_weights = any(file for pattern in weights for file in cached.glob(pattern))
        if has_weights and all(any(cached.glob(needed)) for needed in ("config.json", "tokenizer.json*")):
            return cached
    try:
        return Path(snapshot_download(name, allow_patterns=wanted))
    except Exception as error:  # the hub client raises OS, HTTP and validation errors
        raise ModelError(f"The model {name!r} is not a folder, and the hub did not supply it: {error}") from error


def read_json(path: Path) -> Any:
    """The file's contents, or an empty dict for an optional file that is absent."""
    return json.loads(path.read_bytes()) if path.exists() else {}


def fingerprint(files: Iterable[Path], *settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for path in sorted(files):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]
