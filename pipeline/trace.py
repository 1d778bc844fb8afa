"""Where one request's time went."""

import time
from contextvars import ContextVar


class Trace:
    __slots__ = ("outcome", "seconds", "started")

    def __init__(self) -> None:
        self.started = time.perf_counter()
        self.seconds: dict[str, float] = {}
        self.outcome: str | None = None  # hit, miss or bypass

    def server_timing(self, total: float) -> str:
        stages = "".join([f"{stage};dur={1000 * seconds:.2f}, " for stage, seconds in self.seconds.items()])
        return f"{stages}total;dur={1000 * total:.2f}"


# Detached work runs in a fresh context, and so is on no request's clock.
current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def spent(stage: str, since: float) -> None:
    if trace := current.get():
        trace.seconds[stage] = trace.seconds.get(stage, 0) + time.perf_counter() - since
