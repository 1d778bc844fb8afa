"""The exception tree."""


class ParacacheError(Exception):
    """A fault whose message tells the user what to change."""


class RequestError(ParacacheError):
    """A request that gets an HTTP error."""

    def __init__(self, message: str, status: int = 400, code: str = "invalid_request", param: str | None = None):
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return RequestError, (str(self), self.status, self.code, self.param)


class OverloadedError(RequestError):
    def __init__(self, stage: str) -> None:
        super().__init__(f"Paracache's {stage} stage is at capacity. Retry shortly.", 429, "overloaded")


class StageError(ParacacheError):
    """A stage of the cache failed or passed its deadline, which makes the request a miss."""

    def __init__(self, stage: str) -> None:
        super().__init__(f"The {stage} stage is unavailable.")
        self.stage = stage
