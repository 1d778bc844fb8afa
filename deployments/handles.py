"""Serve handles, as the stages that the pipeline expects."""

import asyncio
import math
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any

from ray import serve
from ray.serve.exceptions import BackPressureError
from ray.serve.handle import DeploymentHandle

from deployments.options import StageOptions
from pipeline.batching import Batcher
from pipeline.errors import OverloadedError, RequestError
from pipeline.http import UpstreamCall, UpstreamHead
from pipeline.stages import Neighbour
from pipeline.tasks import describe, log

Handle = DeploymentHandle[Any]
SPARE_LANES = 3  # the queue that they build at a replica is what makes its deployment scale further
STATUS_SECONDS = 2
PLAIN_PICKLE: dict[str, Any] = {"request_serialization": "pickle", "response_serialization": "pickle"}


def _skip_acceptance(method: Any) -> None:
    """Serve has a replica accept each call before it runs, which adds 7% to a semantic hit. Our batchers already limit
    the calls in flight. There is no public switch, and before a first call this one would turn on probing instead."""
    method._router._asyncio_router._enable_strict_max_ongoing_requests = False


class RemoteStage:
    """One handle call carries all waiting requests, since a hop costs more than a look-up."""

    def __init__(
        self, name: str, handles: Sequence[Handle], options: StageOptions, model: str, deadline_seconds: float
    ) -> None:
        self._deployment = handles[0].deployment_name
        self._methods = [handle.options(method_name="run", **PLAIN_PICKLE) for handle in handles]
        self._model = model  # during a rolling update, a replica may have another
        self._deadline = deadline_seconds
        self._calls_per_replica = math.ceil(options.target_ongoing_requests or 1)
        lanes = self._calls_per_replica * options.min_replicas
        self.batcher = Batcher(name, self._call, options.max_batch, lanes, options.max_waiting, SPARE_LANES)

    def fit(self, replicas: Mapping[str, int]) -> None:
        """More calls than replicas would only queue there, in smaller batches."""
        if running := replicas.get(self._deployment):
            self.batcher.lanes = self._calls_per_replica * running

    async def _call(self, items: list[Any]) -> Sequence[Any]:
        responses: list[Any] = [method.remote(items, self._model) for method in self._methods]
        try:
            async with asyncio.timeout(self._deadline):  # a handle waits for ever when there is no replica
                results = [await response for response in responses]
        except BaseException:
            for response in responses:
                response.cancel()
            raise
        for method in self._methods:
            _skip_acceptance(method)
        return self._merge(results)

    def _merge(self, results: list[Sequence[Any]]) -> Sequence[Any]:
        return results[0]


class RemoteShards(RemoteStage):
    def _merge(self, results: list[Sequence[list[Neighbour]]]) -> Sequence[list[Neighbour]]:
        return [[neighbour for found in by_shard for neighbour in found] for by_shard in zip(*results, strict=True)]


class RemoteLLM:
    def __init__(self, handle: Handle, timeout_seconds: float) -> None:
        self._run = handle.options(stream=True, method_name="run", **PLAIN_PICKLE)
        self._timeout = timeout_seconds + STATUS_SECONDS  # the replica's own time-out has the better message

    async def __call__(self, call: UpstreamCall) -> AsyncGenerator[UpstreamHead | bytes, None]:
        items: Any = self._run.remote(call)
        finished = False
        try:
            while not finished:
                async with asyncio.timeout(self._timeout):
                    item = await anext(items, None)
                finished = item is None or isinstance(item, RequestError) or getattr(item, "body", None) is not None
                if isinstance(item, RequestError):
                    raise item
                if item is not None:
                    yield item
        except BackPressureError:
            raise OverloadedError("LLM") from None
        except RequestError:
            raise
        except Exception as error:
            log.warning("A call to the LLM stage failed: %s", describe(error))
            raise RequestError("Paracache's LLM stage failed during the call.", 502, "llm_unavailable") from None
        finally:
            if not finished:
                items.cancel()


class ServeOverview:
    def __init__(self, handles: Sequence[Handle]) -> None:
        self._handles = handles
        self.replicas: Mapping[str, int] = {}
        self._application = serve.get_replica_context().app_name

    async def statuses(self) -> dict[str, dict[str, int] | None]:
        async def ask(handle: Handle) -> dict[str, int] | None:
            try:
                async with asyncio.timeout(STATUS_SECONDS):
                    return dict(await handle.status.remote())
            except Exception:
                return None

        names = [handle.deployment_name for handle in self._handles]
        return dict(zip(names, await asyncio.gather(*map(ask, self._handles)), strict=True))

    async def count_replicas(self) -> None:
        """No request waits for this, since the controller may be away while the gateway goes on."""
        deployments = (await asyncio.to_thread(serve.status)).applications[self._application].deployments
        states = {name: dict[str, int](found.replica_states.items()) for name, found in deployments.items()}
        self.replicas = {name: counts.get("RUNNING", 0) for name, counts in states.items()}
