"""What the store holds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]
TEXT = "text"  # the format of an answer that belongs to no protocol
EMBEDDING = "embedding"  # the format of one input's vector, as the upstream's JSON had it
PENDING = ""  # in place of an embedder's fingerprint: not embedded yet


class Entry(NamedTuple):
    id: int
    key: bytes
    scope: bytes
    question: str
    answer: bytes
    format: str
    created_at: float
    expires_at: float | None
    tokens: int
    output_tokens: int
    upstream_seconds: float


@dataclass(slots=True)
class NewEntry:
    key: bytes
    scope: bytes
    question: str
    answer: bytes
    format: str
    tenant: str | None  # None serves every tenant
    namespace: str
    model: str | None
    created_at: float
    expires_at: float | None
    tags: tuple[str, ...] = ()
    warmed: bool = False
    hits: int = 0
    tokens: int = 0  # in all
    output_tokens: int = 0
    upstream_seconds: float = 0.0
    embedder: str | None = PENDING  # None for an entry that is only ever matched exactly
    vector: bytes | None = None
    other_answers: tuple[bytes, ...] = ()


class Verdict(NamedTuple):
    """The scores of one pair of questions."""

    similarity: float
    same_answer: float
    same_intent: float


class Alias(NamedTuple):
    key: bytes
    entry_id: int
    matcher: str
    pairing: bytes
    verdict: Verdict


def pack_vector(vector: Vector) -> bytes:
    return vector.astype("<f2").tobytes()


def unpack_vectors(packed: list[bytes]) -> Vector:
    return np.frombuffer(b"".join(packed), "<f2").reshape(len(packed), -1).astype(np.float32)
