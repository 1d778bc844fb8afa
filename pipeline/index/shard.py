"""One shard's vectors, with an index for each scope."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pipeline.entries import Vector, unpack_vectors
from pipeline.index.faiss_scope import FaissScope
from pipeline.stages import Neighbour, SearchRequest
from pipeline.store.feed import Addition, Changes

TINY_UP_TO = 32
ID_BYTES = 8


class Shard:
    def __init__(self, store_id: str) -> None:
        self.store_id = store_id
        self.seq = 0
        self.vector_bytes = 0
        # Each turn of a conversation is a scope of one entry, so a tiny scope is just its ids and vectors, packed.
        self.tiny: dict[bytes, bytes] = {}
        self.indexed: dict[bytes, FaissScope] = {}

    def apply(self, changes: Changes) -> None:
        for entry_id, scope in changes.removed:
            self._remove(entry_id, scope)
        by_scope = defaultdict(list)
        for addition in changes.added:
            by_scope[addition.scope].append(addition)
        for scope, additions in by_scope.items():
            self._add(scope, additions)
        self.seq = changes.seq

    def search(self, request: SearchRequest) -> list[Neighbour]:
        vector = unpack_vectors([request.vector])[0]
        found = []
        for scope in request.scopes:
            if scope in self.indexed:
                found += self.indexed[scope].search(vector, request.top_k, request.floor)
            elif scope in self.tiny:
                found += [
                    near for near in self._rank_tiny(scope, vector)[: request.top_k] if near.similarity >= request.floor
                ]
        return found

    def size(self) -> int:
        return len(self.tiny) + sum(index.live for index in self.indexed.values())

    def _rank_tiny(self, scope: bytes, vector: Vector) -> list[Neighbour]:
        rows = np.frombuffer(self.tiny[scope], [("id", "<i8"), ("vector", "<f2", len(vector))])
        return sorted(map(Neighbour, (rows["vector"] @ vector).tolist(), rows["id"].tolist()), reverse=True)

    def _unpack_tiny(self, scope: bytes) -> Iterator[Addition]:
        packed, width = self.tiny.get(scope, b""), ID_BYTES + self.vector_bytes
        for start in range(0, len(packed), width):
            entry_id = int.from_bytes(packed[start : start + ID_BYTES], "little")
            yield Addition(entry_id, scope, packed[start + ID_BYTES : start + width])

    def _keep_tiny(self, scope: bytes, additions: list[Addition]) -> None:
        if additions:
            self.tiny[scope] = b"".join(row.entry_id.to_bytes(ID_BYTES, "little") + row.vector for row in additions)
        else:
            self.tiny.pop(scope, None)

    def _add(self, scope: bytes, additions: list[Addition]) -> None:
        self.vector_bytes = len(additions[0].vector)
        if scope not in self.indexed:
            additions = [*self._unpack_tiny(scope), *additions]
            if len(additions) <= TINY_UP_TO:
                self._keep_tiny(scope, additions)
                return
            self.tiny.pop(scope, None)
            self.indexed[scope] = FaissScope.exact(self.vector_bytes // 2)
        self.indexed[scope].add(additions)

    def _remove(self, entry_id: int, scope: bytes) -> None:
        if scope in self.indexed:
            self.indexed[scope].tombstones.add(entry_id)
        elif scope in self.tiny:
            self._keep_tiny(scope, [row for row in self._unpack_tiny(scope) if row.entry_id != entry_id])
