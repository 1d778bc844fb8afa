"""Serve handles, as the stages that the pipeline expects."""

import asyncio
import math
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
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
CALLS_PER_REPLICA = 2  # one running and one ready, so that a replica never idles during a hop
STATUS_SECONDS = 2


@dataclass
class RemoteStage:
    name: str
    handles: Sequence[Handle]
    options: StageOptions
    model: str  # the fingerprint that the replica must have: during a rolling update it may have another

    def batcher(self, deadline_seconds: float) -> Batcher[Any, Any]:
        """One handle call carries all waiting requests, since a hop costs more than a look-up."""
        methods = [handle.run for handle in self.handles]

        async def call(items: list[Any]) -> Sequence[Any]:
            responses: list[Any] = [method.remote(items, self.model) for method in methods]
            try:
                async with asyncio.timeout(deadline_seconds):  # a handle waits for ever when there is no replica
                    results = [await response for response in responses]
            except BaseException:
                for response in responses:
                    response.cancel()
                raise
            return self._merge(results)

        calls = max(CALLS_PER_REPLICA, math.ceil(self.options.target_ongoing_requests or 0))
        lanes = calls * (self.options.max_replicas or 1)
        return Batcher(self.name, call, self.options.max_batch, lanes, self.options.max_waiting)

    def _merge(self, results: list[Sequence[Any]]) -> Sequence[Any]:
        return results[0]


class RemoteShards(RemoteStage):
    def _merge(self, results: list[Sequence[list[Neighbour]]]) -> Sequence[list[Neighbour]]:
        return [[neighbour for found in by_shard for neighbour in found] for by_shard in zip(*results, strict=True)]


class RemoteLLM:
    def __init__(self, handle: Handle, timeout_seconds: float) -> None:
        self._run = handle.options(stream=True, method_name="run")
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

    async def replicas(self) -> dict[str, int]:
        try:
            status = await asyncio.wait_for(asyncio.to_thread(serve.status), STATUS_SECONDS)
            deployments = status.applications[self._application].deployments
        except Exception:  # the controller may be restarting, while the gateway goes on
            return {}
        return {name: dict[str, int](found.replica_states).get("RUNNING", 0) for name, found in deployments.items()}
