"""Work that outlives the request that started it."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

log = logging.getLogger("paracache")
Result = TypeVar("Result")

_running: set[asyncio.Task[Any]] = set()  # the event loop itself keeps only weak references


def detach(work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
    """Serve cancels all calls made in a request's context when its client leaves, so this runs in a fresh one."""
    task = asyncio.create_task(work, context=contextvars.Context())
    _running.add(task)
    task.add_done_callback(_running.discard)
    return task


def describe(error: BaseException) -> str:
    """Names an error for the log. Its message is left out, as it may quote a prompt."""
    cause = getattr(error, "orig", None) or getattr(error, "cause", None) or error.__cause__
    name = getattr(error, "sqlite_errorname", None) or type(error).__name__
    return f"{name} ({describe(cause)})" if isinstance(cause, BaseException) and cause is not error else name


async def repeat(name: str, step: Callable[[], Awaitable[object]], seconds: float) -> None:
    """Runs `step` for ever, whatever it raises, and at once again if it returns True."""
    failing = False
    while True:
        try:
            more, failing = await step() is True, False
        except Exception as error:
            if not failing:
                log.warning("%s failed and will be retried: %s", name, describe(error))
            more, failing = False, True
        await asyncio.sleep(0 if more else seconds)
