"""Batching with no fixed wait."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from pipeline.errors import OverloadedError
from pipeline.tasks import detach

PATIENCE_SECONDS = 0.25
Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Sends an item at once if a lane is free. Items that arrive while all are busy share the next call.

    A call costs more than a small batch does, so a spare lane opens only for a full batch, or behind a slow call.
    """

    def __init__(
        self,
        name: str,
        call: Callable[[list[Item]], Awaitable[Sequence[Result]]],
        max_batch: int,
        lanes: int,
        max_waiting: int,
        spare_lanes: int = 0,
    ) -> None:
        self._name = name
        self._call = call
        self._max_batch = max_batch
        self.lanes, self._spare_lanes, self._busy = lanes, spare_lanes, 0
        self._patience: asyncio.TimerHandle | None = None
        self._max_waiting = max_waiting
        self._waiting: deque[tuple[Item, asyncio.Future[Result]]] = deque()

    def __call__(self, item: Item) -> asyncio.Future[Result]:
        if len(self._waiting) >= self._max_waiting:
            raise OverloadedError(self._name)
        result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, result))
        if self._busy < self.lanes or len(self._waiting) % self._max_batch == 0:
            self._open_lane()
        elif self._spare_lanes and not self._patience:
            self._patience = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, self._open_lane)
        return result

    def _open_lane(self) -> None:
        if self._busy < self.lanes + self._spare_lanes:
            self._busy += 1
            detach(self._drain())

    async def _drain(self) -> None:
        try:
            while self._waiting:
                taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), self._max_batch))]
                if self._patience and not self._waiting:
                    self._patience.cancel()
                    self._patience = None
                if batch := [(item, result) for item, result in taken if not result.cancelled()]:
                    await self._send(batch)
        finally:
            self._busy -= 1

    async def _send(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            for (_, result), value in zip(batch, await self._call([item for item, _ in batch]), strict=True):
                if not result.done():
                    result.set_result(value)
        except Exception as error:
            for _, result in batch:
                if not result.done():
                    result.set_exception(error)
