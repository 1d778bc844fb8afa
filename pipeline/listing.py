"""Entries and matches as an operator sees them."""

from collections.abc import Mapping
from typing import Any

from pipeline.entries import EMBEDDING
from pipeline.errors import RequestError
from pipeline.protocols.registry import answer_text

SHOWN = "id question tenant namespace model format tags warmed hits size created_at used_at expires_at".split()
MATCH_SHOWN = "id stored question tenant namespace mode similarity created_at correct judged_by".split()


def listed(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: row[name] for name in SHOWN} | {"answer": _answer(row)}


def listed_match(row: Mapping[str, Any]) -> dict[str, Any]:
    score = row["same_intent" if row["mode"] == "broad" else "same_answer"]
    return {name: row[name] for name in MATCH_SHOWN} | {
        "entry": row["entry_id"],
        "score": score,
        "answer": _answer(row),
    }


def _answer(row: Mapping[str, Any]) -> str:
    return "" if row["format"] == EMBEDDING else answer_text(row["answer"], row["format"])


def unreadable_example() -> RequestError:
    return RequestError("The embedder cannot read this text, so nothing is similar to it.", param="similar_to")
