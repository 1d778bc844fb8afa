"""The front door: access, size limits, and the /v1 routes, which skip the web framework to keep hits cheap."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from deployments.routes.dashboard import ASSETS_PREFIX, SESSION_PATH, sign_in_page
from pipeline import trace
from pipeline.access import Access, Caller
from pipeline.errors import OverloadedError, RequestError
from pipeline.http import Reply, Request
from pipeline.protocols.registry import BY_PATH
from pipeline.replies import error_reply

OPEN_PATHS = ("/healthz", "/readyz", "/openapi.json")
CALLER_PREFIXES = ("/v1/", "/cache/")
ADMIN_PREFIXES = ("/admin", "/metrics", "/dashboard")


class Ingress:
    def __init__(
        self,
        access: Access,
        llm_routes: Callable[[Request, Caller], Awaitable[Reply]],
        other_routes: ASGIApp,
        finish: Callable[[trace.Trace], str],
        max_request_bytes: int,
        max_in_flight: int,
    ) -> None:
        self._access = access
        self._llm_routes = llm_routes
        self._other_routes = other_routes
        self._finish = finish
        self._max_request_bytes = max_request_bytes
        self._free = max_in_flight

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in OPEN_PATHS or scope["path"].startswith(ASSETS_PREFIX):
            await self._other_routes(scope, receive, send)
            return
        self._free -= 1
        send = self._timed(send)
        try:
            if self._free < 0:
                raise OverloadedError("gateway")
            await self._route(scope, receive, send)
        except RequestError as error:
            asks_for_key = error.status == 401 and scope["path"] == "/dashboard"
            adapter = BY_PATH.get(scope["path"].removeprefix("/v1"))
            await _send(sign_in_page() if asks_for_key else error_reply(error, adapter), send)
        finally:
            self._free += 1

    def _timed(self, send: Send) -> Send:
        trace.current.set(request := trace.Trace())

        def send_timed(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"server-timing", self._finish(request).encode())]
            return send(message)

        return send_timed

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, headers = scope["path"], _headers(scope)
        caller = None
        if path.startswith(CALLER_PREFIXES):
            caller = self._access.caller(headers)
        elif path.startswith(ADMIN_PREFIXES):
            self._access.require_admin(headers, "link" if path == SESSION_PATH else "session")
        else:
            raise RequestError("There is no such route. An SDK's base URL must end in /v1.", 404, "not_found")
        body = await self._body(headers, receive)
        if caller and path.startswith("/v1/"):
            below_v1 = scope["raw_path"].decode("latin-1").removeprefix("/v1")
            request = Request(scope["method"], below_v1, scope["query_string"].decode("latin-1"), headers, body)
            await _send(await self._llm_routes(request, caller), send)
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        await self._other_routes({**scope, "state": {"caller": caller, "headers": headers}}, receive_again, send)

    async def _body(self, headers: dict[str, str], receive: Receive) -> bytes:
        chunks: list[bytes] = []
        size, more = 0, True
        while max(size, int(headers.get("content-length", 0))) <= self._max_request_bytes:
            if not more:
                return b"".join(chunks)
            message = await receive()
            if message["type"] == "http.disconnect":
                raise RequestError("The request ended before its body did.")
            chunks.append(message.get("body", b""))
            size, more = size + len(chunks[-1]), message.get("more_body", False)
        text = f"The request is larger than {self._max_request_bytes:,} bytes (the setting max_request_bytes)."
        raise RequestError(text, 413, "request_too_large")


def _headers(scope: Scope) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        try:
            name, value = raw_name.decode().lower(), raw_value.decode()
        except UnicodeDecodeError:
            raise RequestError(f"The header {raw_name.decode('latin-1')} is not UTF-8.") from None
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


async def _send(reply: Reply, send: Send) -> None:
    headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in reply.headers]
    start = {"type": "http.response.start", "status": reply.status, "headers": headers}
    if isinstance(reply.body, bytes):
        if reply.status not in (204, 304):
            headers.append((b"content-length", b"%d" % len(reply.body)))
        await send(start)
        await send({"type": "http.response.body", "body": reply.body})
        return
    async with aclosing(reply.body):
        await send(start)
        try:
            async for chunk in reply.body:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        except RequestError:
            raise ConnectionAbortedError("The upstream cut its reply, so ours is cut too.") from None
        await send({"type": "http.response.body", "body": b""})
