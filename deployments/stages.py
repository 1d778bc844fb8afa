"""The Embedder, Search and Evaluator deployments. Each call carries a batch that a gateway gathered."""

import asyncio
import ctypes
import gc
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ray

from deployments.embedder_choice import PackedEmbedder
from deployments.environment import Environment
from deployments.evaluator_choice import load_evaluator
from deployments.options import LOCAL_KINDS, EmbedderOptions, MatchingOptions, ModelOptions, SearchOptions
from models.runners import Hardware
from pipeline.errors import ParacacheError
from pipeline.stages import Index, Neighbour, SearchRequest
from pipeline.store.feed import Feed

REMOTE_CALLS = 16


def assigned_hardware(threads: int) -> Hardware:
    """Ray leaves every GPU visible, so only its assignment says whether this process may use one."""
    if ray.get_gpu_ids():
        import torch

        if torch.cuda.is_available():
            return Hardware("cuda", threads)
    return Hardware("cpu", threads)


def _return_freed_memory() -> None:
    """Building a model's graph takes several times its size, which glibc would keep."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _require_same_model(own: str, expected: str) -> None:
    """A rolling update mixes old and new replicas. One model's vectors or scores must not pass for another's."""
    if own != expected:
        raise ParacacheError("This replica has another model than the gateway that called it.")


class ModelStage:
    def __init__(self, model: Callable[[list[Any]], Sequence[object]], fingerprint: str, options: ModelOptions) -> None:
        _return_freed_memory()
        self._model = model
        self._fingerprint = fingerprint
        self._is_quick = options.kind in LOCAL_KINDS
        self._thread = ThreadPoolExecutor(REMOTE_CALLS if options.is_remote else 1)

    async def run(self, items: list[Any], fingerprint: str) -> Sequence[object]:
        """A batch runs in a thread, to keep the loop free for health checks. One item is not worth the hand-over."""
        _require_same_model(self._fingerprint, fingerprint)
        if len(items) == 1 and self._is_quick:
            return self._model(items)
        return await asyncio.wrap_future(self._thread.submit(self._model, items))

    async def status(self) -> dict[str, int]:
        return {}


class Embedder(ModelStage):
    def __init__(self, options: EmbedderOptions, fingerprint: str, threads: int) -> None:
        super().__init__(PackedEmbedder(options, assigned_hardware(threads), fingerprint), fingerprint, options)


class Evaluator(ModelStage):
    def __init__(self, options: MatchingOptions, fingerprint: str, threads: int) -> None:
        super().__init__(load_evaluator(options, assigned_hardware(threads)).predict, fingerprint, options.evaluator)


class Search:
    async def __init__(self, options: SearchOptions, shard: int, embedder: str, threads: int) -> None:  # type: ignore[misc]
        environment = Environment()
        feed = Feed(environment.open_store(), embedder, shard, options.shards)
        self._embedder = embedder
        self._replica: Index
        if options.milvus:
            from pipeline.index.milvus import MilvusReplica

            self._replica = MilvusReplica(feed, options.milvus, environment.milvus_token.get_secret_value())
        else:
            from pipeline.index.replica import SearchReplica
            from pipeline.index.snapshot import Snapshots

            snapshots = Snapshots(options.snapshots or str(environment.data_folder() / "snapshots"), feed.name)
            self._replica = SearchReplica(feed, snapshots, threads, on_gpu=bool(ray.get_gpu_ids()))
        self._replica.start()

    async def run(self, requests: list[SearchRequest], embedder: str) -> list[list[Neighbour]]:
        _require_same_model(self._embedder, embedder)
        return await self._replica.search(requests)

    async def status(self) -> dict[str, int]:
        return self._replica.status()
