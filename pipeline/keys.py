"""Scopes and keys. Stored entries depend on these hashes: changing one needs a migration."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import orjson

from pipeline.errors import RequestError

DIGEST_BYTES = 16
_TOKEN_AT_MOST = re.compile(r"[A-Za-z]{1,4}|\S|\n")


def digest(*parts: object) -> bytes:
    try:
        return hashlib.sha256(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)).digest()[:DIGEST_BYTES]
    except orjson.JSONEncodeError:
        raise RequestError("The request is nested more than 250 levels deep, or is not valid Unicode.") from None


def entry_key(scope: bytes, question: str) -> bytes:
    return hashlib.sha256(scope + question.encode()).digest()[:DIGEST_BYTES]


def pairing_key(tenant: str, a: str, b: str) -> bytes:
    """Two questions as one tenant reports them: in either order, and whatever their case and spacing."""
    return digest("pairing", tenant, sorted(" ".join(text.casefold().split()) for text in (a, b)))


def warm_scope(tenant: str | None, namespace: str, model: str | None, system: str | None) -> bytes:
    """The scope of warmed entries. None means any; a `system` of "" means no system prompt."""
    return digest("warm", tenant, namespace, model, system)


@dataclass(slots=True)
class PlainRequest:
    """A single turn of plain text, which a warmed entry may answer."""

    system: str
    stops: tuple[str, ...] = ()
    max_tokens: int | None = None

    def would_change(self, answer: str) -> bool:
        if any(stop in answer for stop in self.stops):
            return True
        if self.max_tokens is None or self.max_tokens >= 4 * len(answer):
            return False
        # The model's tokenizer is unknown, so the count errs high.
        return sum(1 if piece.isascii() else 2 for piece in _TOKEN_AT_MOST.findall(answer)) > self.max_tokens


@dataclass(slots=True)
class Query:
    scope: bytes
    question: str  # empty if the request does not end in user text
    tenant: str
    namespace: str
    model: str
    plain: PlainRequest | None = None
    exact_only: bool = False
    stateful: bool = False
    key: bytes = field(init=False)

    def __post_init__(self) -> None:
        self.key = entry_key(self.scope, self.question)

    def warm_scopes(self) -> Iterator[bytes]:
        """The scopes of warmed entries that apply, the most specific first."""
        if self.plain:
            for tenant, system, model in product((self.tenant, None), (self.plain.system, None), (self.model, None)):
                yield warm_scope(tenant, self.namespace, model, system)
