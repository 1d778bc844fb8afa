"""The unit of training, and readers for the public data sets."""

import gzip
import json
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

UNKNOWN = math.nan


class Example(NamedTuple):
    """Two questions, and a target from 0 to 1 for each head. An UNKNOWN target adds no loss."""

    a: str
    b: str
    same_answer: float
    same_intent: float


def read_rows(folder: Path, name: str) -> list[dict[str, Any]]:
    with gzip.open(folder / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def detokenize(text: str) -> str:
    """Undoes the spacing of PAWS, which a model would otherwise learn as a cue."""
    text = re.sub(r"`` ?| ?''", '"', text)
    text = re.sub(r" (n't|'(?:s|re|ve|m|ll|d)\b|[?.,!;:%)\]])", r"\1", text)
    return re.sub(r"([(\[$]) ", r"\1", text)


def quora_pairs(folder: Path) -> list[Example]:
    rows = read_rows(folder, "quora/train") + read_rows(folder, "quora/train_extra")
    return [Example(row["a"], row["b"], row["same"], row["same"]) for row in rows]


def paws_pairs(folder: Path, name: str) -> list[Example]:
    rows = read_rows(folder, f"{name}/train")
    return [Example(detokenize(row["a"]), detokenize(row["b"]), row["same"], row["same"]) for row in rows]
