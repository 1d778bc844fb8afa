"""The FAISS index of one scope: exact while it is small, and approximate once it is large."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from functools import cache
from typing import Any

import faiss
import numpy as np

from pipeline.entries import Vector, unpack_vectors
from pipeline.stages import Neighbour
from pipeline.store.feed import Addition

EXACT_UP_TO = 20_000
RETRAIN_AT_GROWTH = 3
TOMBSTONE_SHARE = 0.2
LEAST_TOMBSTONES = 32
TRAINING_POINTS_PER_LIST = 40
LISTS_PROBED_SHARE = 0.04
LEAST_LISTS_PROBED = 40
MAX_RESULTS = 2048  # the most that FAISS returns on a GPU


@cache
def _gpu_resources() -> Any:
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(128 * 2**20)  # shards share a card, and the default takes 1.5 GiB each
    return resources


class FaissScope:
    """Deleted entries stay as tombstones until a rebuild: the one way to delete that works on a GPU too."""

    def __init__(self, index: Any, tombstones: Iterable[int] = (), trained_at: int = 0) -> None:
        self.index = index
        self.tombstones = set(tombstones)
        self.trained_at = trained_at
        self._on_gpu: Any = None

    @classmethod
    def exact(cls, dimensions: int) -> "FaissScope":
        return cls(faiss.index_factory(dimensions, "IDMap,SQfp16", faiss.METRIC_INNER_PRODUCT))

    @classmethod
    def build(
        cls, dimensions: int, expected: int, read: Callable[[], Iterable[list[Addition]]], worker: Executor
    ) -> "FaissScope":
        """Streams the scope from `read`, once to train and once to add, so its vectors are never all in memory.

        The arithmetic runs on `worker`, whose thread can have a low priority as it hardly ever holds the GIL.
        """
        scope = cls.exact(dimensions)
        if expected > EXACT_UP_TO:
            lists = round(2 * math.sqrt(expected))
            stride = max(1, expected // (lists * TRAINING_POINTS_PER_LIST))
            sample = [addition.vector for page in read() for addition in page[::stride]]
            if len(sample) >= lists:
                scope = cls(worker.submit(_trained, lists, unpack_vectors(sample)).result(), trained_at=expected)
        for page in read():
            worker.submit(scope.index.add_with_ids, *_arrays(page)).result()
        return scope

    @property
    def live(self) -> int:
        return int(self.index.ntotal) - len(self.tombstones)

    @property
    def needs_rebuild(self) -> bool:
        outgrown = self.live > max(EXACT_UP_TO, RETRAIN_AT_GROWTH * self.trained_at)
        return outgrown or len(self.tombstones) > max(LEAST_TOMBSTONES, TOMBSTONE_SHARE * self.index.ntotal)

    def copy_to_gpu(self) -> None:
        """Only for approximate indexes: each addition to an exact one costs a GPU a copy of the whole."""
        if self.trained_at and self._on_gpu is None:
            self._on_gpu = faiss.index_cpu_to_gpu(_gpu_resources(), 0, self.index)

    def add(self, additions: Sequence[Addition]) -> None:
        vectors, ids = _arrays(additions)
        self.tombstones.difference_update(ids.tolist())
        for index in (self.index, self._on_gpu):
            if index is not None:
                index.add_with_ids(vectors, ids)

    def search(self, vector: Vector, top_k: int, floor: float) -> list[Neighbour]:
        index = self.index if self._on_gpu is None else self._on_gpu
        wanted = top_k + min(len(self.tombstones), 3 * top_k)
        while True:
            similarities, ids = index.search(vector[None], wanted)
            near = [
                Neighbour(*row)
                for row in zip(similarities[0].tolist(), ids[0].tolist(), strict=True)
                if row[0] >= floor and row[1] >= 0
            ]
            alive = [neighbour for neighbour in near if neighbour.entry_id not in self.tombstones]
            if len(alive) >= top_k or len(near) < wanted or wanted == MAX_RESULTS:
                return alive[:top_k]
            wanted = min(8 * wanted, MAX_RESULTS)


def _arrays(additions: Sequence[Addition]) -> tuple[Vector, Any]:
    return unpack_vectors([row.vector for row in additions]), np.array([row.entry_id for row in additions])


def _trained(lists: int, sample: Vector) -> Any:
    index: Any = faiss.index_factory(sample.shape[1], f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.by_residual = False
    index.sq.rangestat_arg = 0.25  # room for later vectors beyond the sample's range, which would be clipped
    index.cp.min_points_per_centroid = 1
    index.train(sample)
    index.nprobe = max(LEAST_LISTS_PROBED, round(LISTS_PROBED_SHARE * lists))
    return index
