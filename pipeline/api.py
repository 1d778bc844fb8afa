"""The /v1 routes."""

import orjson

from pipeline.access import Caller
from pipeline.errors import RequestError
from pipeline.http import JSON, Reply, Request
from pipeline.protocols.base import MALFORMED
from pipeline.protocols.registry import BY_PATH
from pipeline.relay import forward
from pipeline.service import Service
from pipeline.upstreams import LOCAL

LOCAL_MODEL = {"id": LOCAL, "object": "model", "created": 0, "owned_by": "paracache"}


class Api:
    def __init__(self, service: Service, has_server_key: bool) -> None:
        self._service = service
        self._has_server_key = has_server_key

    async def handle(self, request: Request, caller: Caller) -> Reply:
        if adapter := BY_PATH.get(request.path):
            if request.method != "POST":
                raise RequestError(f"/v1{request.path} takes only POST.", 405, "method_not_allowed")
            return await self._service.proxy.handle(adapter, request, caller)
        if request.method == "GET" and request.path == "/models":
            return await self._models(request, caller)
        raise RequestError("There is no such route.", 404, "not_found")

    async def _models(self, request: Request, caller: Caller) -> Reply:
        """The upstream's models and `local`. With no key at all, or no upstream to reach, `local` still works."""
        service = self._service
        reply = await forward(service.call_upstream, service.router.call("default", request, caller))
        if reply.status == 502 or (reply.status == 401 and not (caller.credentials or self._has_server_key)):
            return Reply(200, JSON, orjson.dumps({"object": "list", "data": [LOCAL_MODEL]}))
        if reply.status != 200 or not isinstance(reply.body, bytes):
            return reply
        try:
            listing = orjson.loads(reply.body)
            return reply._replace(body=orjson.dumps({**listing, "data": [*listing["data"], LOCAL_MODEL]}))
        except MALFORMED:
            return reply
