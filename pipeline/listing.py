"""Entries as an operator sees them."""

from collections.abc import Mapping
from typing import Any

from pipeline.errors import RequestError
from pipeline.protocols.registry import answer_text

SHOWN = "id question tenant namespace model tags warmed hits size created_at used_at expires_at".split()


def listed(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: row[name] for name in SHOWN} | {"answer": answer_text(row["answer"], row["format"])}


def unreadable_example() -> RequestError:
    return RequestError("The embedder cannot read this text, so nothing is similar to it.", param="similar_to")
