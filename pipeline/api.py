"""The /v1 routes."""

from functools import partial

from pipeline.access import Caller
from pipeline.embeddings import Embeddings
from pipeline.http import Reply, Request
from pipeline.pass_through import PassThrough
from pipeline.protocols.registry import BY_PATH
from pipeline.replay import as_any_tenant
from pipeline.response_chains import ResponseChains
from pipeline.service import Service


class Api:
    def __init__(self, service: Service, has_server_key: bool) -> None:
        self._service = service
        chains = ResponseChains(service.proxy, service.reader, service.writer, service.deadlines)
        self._other = PassThrough(service.proxy, chains, has_server_key).handle
        self._cached = {path: partial(service.proxy.handle, adapter) for path, adapter in BY_PATH.items()} | {
            "/responses": chains.create,
            "/embeddings": Embeddings(service.proxy, service.cache, service.recorder).handle,
        }

    async def handle(self, request: Request, caller: Caller) -> Reply:
        route = self._cached.get(request.path, self._other) if request.method == "POST" else self._other
        if self._service.policy.replay:
            attempt = partial(route, request)
            return await as_any_tenant(self._service.management, caller, attempt, lambda reply: reply.status == 504)
        return await route(request, caller)
