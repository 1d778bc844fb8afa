"""The Embedder, Search and Evaluator deployments. Each call carries a batch that a gateway gathered."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import ray

from deployments.environment import Environment
from deployments.model_choice import PackedEmbedder, load_evaluator
from deployments.options import EmbedderOptions, EvaluatorOptions, SearchOptions
from models.runners import Hardware
from pipeline.stages import Index, Neighbour, SearchRequest
from pipeline.store.feed import Feed


def assigned_hardware(threads: int) -> Hardware:
    """Ray leaves every GPU visible, so only its assignment says whether this process may use one."""
    if ray.get_gpu_ids():
        import torch

        if torch.cuda.is_available():
            return Hardware("cuda", threads)
    return Hardware("cpu", threads)


class Embedder:
    def __init__(self, options: EmbedderOptions, fingerprint: str, threads: int) -> None:
        self._encode = PackedEmbedder(options, assigned_hardware(threads), fingerprint)
        self._thread = ThreadPoolExecutor(1)  # keeps the loop free for health checks and load reports

    async def run(self, texts: list[str]) -> list[bytes | None]:
        return await asyncio.wrap_future(self._thread.submit(self._encode, texts))

    async def status(self) -> dict[str, int]:
        return {}


class Evaluator:
    def __init__(self, options: EvaluatorOptions, threads: int) -> None:
        self._model = load_evaluator(options, assigned_hardware(threads))
        self._thread = ThreadPoolExecutor(1)

    async def run(self, pairs: list[tuple[str, str]]) -> list[tuple[float, float] | None]:
        return await asyncio.wrap_future(self._thread.submit(self._model.predict, pairs))

    async def status(self) -> dict[str, int]:
        return {}


class Search:
    async def __init__(self, options: SearchOptions, shard: int, embedder: str, threads: int) -> None:  # type: ignore[misc]
        environment = Environment()
        feed = Feed(environment.open_store(), embedder, shard, options.shards)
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

    async def run(self, requests: list[SearchRequest]) -> list[list[Neighbour]]:
        return await self._replica.search(requests)

    async def status(self) -> dict[str, int]:
        return self._replica.status()
