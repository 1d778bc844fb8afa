"""A stage that fails or passes its deadline is counted and logged, and never breaks a request."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import ParamSpec, TypeVar

from pipeline import trace
from pipeline.errors import StageError
from pipeline.tasks import describe, log

LOG_EVERY_SECONDS = 10
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Deadlines:
    def __init__(self, seconds: float, count: Callable[[str, float], None]) -> None:
        self._seconds = seconds
        self._count = count
        self._logged_at: dict[str, float] = {}

    def watch(
        self, stage: str, call: Callable[Arguments, Awaitable[Result]], can_wait: bool = True
    ) -> Callable[Arguments, Awaitable[Result]]:
        """`call`, raising nothing but StageError. One that never yields to the loop is spared a timer."""

        async def watched(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            started = time.perf_counter()
            try:
                if not can_wait:
                    return await call(*args, **kwargs)
                async with asyncio.timeout(self._seconds):
                    return await call(*args, **kwargs)
            except Exception as error:
                raise self.failed(stage, error) from None
            finally:
                trace.spent(stage, started)

        return watched

    def failed(self, stage: str, error: Exception) -> StageError:
        self._count(f"failures:{stage}", 1)
        if time.monotonic() >= self._logged_at.get(stage, -LOG_EVERY_SECONDS) + LOG_EVERY_SECONDS:
            self._logged_at[stage] = time.monotonic()
            log.warning("The %s stage failed, so requests go to the LLM: %s", stage, describe(error))
        return StageError(stage)
