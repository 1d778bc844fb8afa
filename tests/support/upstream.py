"""A loopback stand-in for a paid LLM API, which follows the documented wire formats."""

import asyncio
import json
import threading
import time
from collections import deque
from dataclasses import dataclass

from aiohttp import web

from tests.support import wire_formats


@dataclass
class Call:
    method: str
    path: str
    query: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)


@dataclass
class Behaviour:
    """How to answer one call. `cut` is "clean" or "reset"."""

    status: int = 200
    headers: dict | None = None
    delay: float = 0
    pace: float = 0
    text: str | None = None
    finish_reason: str = "stop"
    refusal: bool = False
    cut: str | None = None
    hold: threading.Event | None = None


class Upstream:
    """Each answer is unique and names its question, so a test can tell a wrong or repeated one."""

    def __init__(self):
        self.calls = []
        self.script = deque()
        self.default = Behaviour()
        self.routes = dict(wire_formats.ROUTES)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = self._run(self._start())

    def then(self, **behaviour):
        self.script.append(Behaviour(**behaviour))

    def reset(self):
        self.calls.clear()
        self.script.clear()
        self.default = Behaviour()
        self.routes = dict(wire_formats.ROUTES)

    def close(self):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self):
        app = web.Application(client_max_size=2**30)
        app.router.add_route("*", "/v1{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        call = Call(request.method, request.match_info["path"], request.query_string, headers, await request.read())
        self.calls.append(call)
        how = self.script.popleft() if self.script else self.default
        await asyncio.sleep(how.delay)
        if how.status != 200:
            error = {"error": {"message": "The upstream says no.", "type": "upstream", "param": None, "code": "no"}}
            return web.json_response(error, status=how.status, headers=how.headers)
        if call.path not in self.routes:
            return web.json_response({"object": "echo", "method": call.method, "path": call.path})
        answer, events = self.routes[call.path](call, how)
        if isinstance(answer, web.Response):
            return answer
        if events is not None:
            return await self._stream(request, events, how)
        await self._wait(how)
        if how.cut:
            request.transport.abort()
        return web.json_response(answer, headers=how.headers)

    async def _wait(self, how):
        while how.hold and not how.hold.is_set():
            await asyncio.sleep(0.01)

    async def _stream(self, request, events, how):
        response = web.StreamResponse(headers={"content-type": "text/event-stream", **(how.headers or {})})
        await response.prepare(request)
        started = time.monotonic()
        for position, event in enumerate(events[:2] if how.cut else events):
            await response.write(event)
            if how.pace:
                await asyncio.sleep(started + (position + 1) * how.pace - time.monotonic())
            if position == 1:
                await self._wait(how)
        if how.cut == "reset":
            await asyncio.sleep(0.05)
            request.transport.abort()
        return response
