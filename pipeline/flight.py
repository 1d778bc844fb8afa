"""One upstream call, which any number of callers can follow."""

import asyncio
from collections.abc import AsyncGenerator, Hashable

from pipeline.cache import Hit
from pipeline.http import Reply


class Flight:
    def __init__(self, wire_form: Hashable) -> None:
        self.wire_form = wire_form
        self.started = asyncio.Event()  # there is a reply or a hit
        self.finished = asyncio.Event()
        self.hit: Hit | None = None
        self.head: Reply | None = None
        self._chunks: list[bytes] = []
        self._grew = asyncio.Event()

    def start(self, head: Reply) -> None:
        self.head = head
        self.started.set()

    def publish(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._wake()

    def finish(self) -> None:
        self.started.set()
        self.finished.set()
        self._wake()

    def reply(self) -> Reply | None:
        """The upstream's reply from its first byte, however late the caller came."""
        if self.head is None or isinstance(self.head.body, bytes):
            return self.head
        return self.head._replace(body=self._follow())

    async def _follow(self) -> AsyncGenerator[bytes, None]:
        sent = 0
        while sent < len(self._chunks) or not self.finished.is_set():
            if sent == len(self._chunks):
                await self._grew.wait()
                continue
            ready, sent = self._chunks[sent:], len(self._chunks)
            yield b"".join(ready)

    def _wake(self) -> None:
        self._grew.set()
        self._grew = asyncio.Event()
