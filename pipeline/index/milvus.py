"""A search replica that keeps its shard in Milvus. All replicas search it, and one at a time feeds it."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from typing import Any

from pymilvus import DataType, MilvusClient

from pipeline.entries import unpack_vectors
from pipeline.keys import digest
from pipeline.stages import Neighbour, SearchRequest
from pipeline.store import leases
from pipeline.store.feed import POLL_SECONDS, Feed
from pipeline.store.transaction import transaction
from pipeline.tasks import detach, repeat

CURSOR_ID = 0  # no entry has it, so this row holds how far the collection has followed the store
TIMEOUT_SECONDS = 30


class MilvusReplica:
    def __init__(self, feed: Feed, url: str, token: str = "") -> None:
        self._feed = feed
        self._newest_seq = 0
        self._client = MilvusClient(url, token=token, timeout=TIMEOUT_SECONDS)
        self._collection = f"paracache_{feed.head().store_id}_{feed.name}".replace("-", "_")
        self._owner = uuid.uuid4().hex
        self._leads = False
        self._lease_checked_at = -leases.LEASE_SECONDS
        self._seq = self._loading_until = self._dimensions = 0
        while self._follow():
            pass

    def start(self) -> None:
        detach(repeat("Feeding Milvus", self.follow, POLL_SECONDS))

    async def follow(self) -> bool:
        return await asyncio.to_thread(self._follow)

    async def search(self, requests: Sequence[SearchRequest]) -> list[list[Neighbour]]:
        return await asyncio.gather(*(asyncio.to_thread(self._search, request) for request in requests))

    def status(self) -> dict[str, int]:
        lag = {"lag": max(0, self._newest_seq - self._seq)} if self._leads else {}
        return {"seq": self._seq, "feeds_milvus": self._leads, **lag}

    def _search(self, request: SearchRequest) -> list[Neighbour]:
        if not self._exists():
            return []
        vectors = unpack_vectors([request.vector]).tolist()
        found = (
            Neighbour(hit["distance"], hit["id"])
            for scope in request.scopes
            for hit in self._client.search(self._collection, vectors, f'scope == "{scope.hex()}"', request.top_k)[0]
        )
        return [neighbour for neighbour in found if neighbour.similarity >= request.floor]

    def _follow(self) -> bool:
        if not self._take_turn():
            return False
        head = self._feed.head()
        self._newest_seq = head.seq
        if self._seq and not head.pruned_seq <= max(self._seq, self._loading_until) <= head.seq:
            self._client.delete(self._collection, filter="id >= 0")
            self._seq = 0
        if not self._seq:
            self._loading_until = head.seq
        if self._seq < head.seq:
            removed, added, seq = self._feed.changes(self._seq, head.seq, self._loading_until)
            if removed and self._exists():
                self._client.delete(self._collection, [entry_id for entry_id, _ in removed])
            vectors = unpack_vectors([row.vector for row in added]).tolist() if added else []
            if vectors and not self._exists():
                self._create(len(vectors[0]))
            if self._exists():
                rows = [_row(row.entry_id, row.scope, vector, seq) for row, vector in zip(added, vectors, strict=True)]
                self._client.upsert(self._collection, [*rows, _row(CURSOR_ID, b"", [1.0] * self._dimensions, seq)])
            self._seq = seq if self._dimensions else 0
        return 0 < self._seq < head.seq

    def _take_turn(self) -> bool:
        if time.monotonic() - self._lease_checked_at > leases.LEASE_SECONDS / 3:
            with transaction(self._feed.database) as changes:
                leads = leases.acquire(changes, digest(self._collection), self._owner)
            if leads and not self._leads and self._exists():
                self._seq = max(
                    (row["seq"] for row in self._client.get(self._collection, [CURSOR_ID], ["seq"])), default=0
                )
            self._leads, self._lease_checked_at = leads, time.monotonic()
        return self._leads

    def _exists(self) -> bool:
        if not self._dimensions and self._client.has_collection(self._collection):
            self._client.load_collection(self._collection)
            fields = self._client.describe_collection(self._collection)["fields"]
            self._dimensions = next(int(field["params"]["dim"]) for field in fields if field["name"] == "vector")
        return self._dimensions > 0

    def _create(self, dimensions: int) -> None:
        schema = self._client.create_schema()
        schema.add_field("id", DataType.INT64, is_primary=True)
        schema.add_field("scope", DataType.VARCHAR, max_length=32, is_partition_key=True)
        schema.add_field("seq", DataType.INT64)
        schema.add_field("vector", DataType.FLOAT_VECTOR, dim=dimensions)
        indexes = self._client.prepare_index_params()
        indexes.add_index("vector", "AUTOINDEX", metric_type="IP")
        self._client.create_collection(
            self._collection, schema=schema, index_params=indexes, consistency_level="Strong"
        )


def _row(entry_id: int, scope: bytes, vector: list[float], seq: int) -> dict[str, Any]:
    return {"id": entry_id, "scope": scope.hex(), "vector": vector, "seq": seq}
