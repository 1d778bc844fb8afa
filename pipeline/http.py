"""Requests and replies, apart from any web framework."""

from collections.abc import AsyncGenerator, Callable, Mapping
from typing import NamedTuple

Headers = list[tuple[str, str]]


class Request(NamedTuple):
    method: str
    path: str  # below /v1, as it was sent
    query: str
    headers: Mapping[str, str]  # names in lower case
    body: bytes


class Reply(NamedTuple):
    status: int
    headers: Headers
    body: bytes | AsyncGenerator[bytes, None]

    def with_headers(self, headers: Headers) -> "Reply":
        return Reply(self.status, [*self.headers, *headers], self.body)


class UpstreamCall(NamedTuple):
    upstream: str
    request: Request
    use_server_key: bool


class UpstreamHead(NamedTuple):
    status: int
    headers: Headers
    body: bytes | None  # None if chunks follow


# Yields one head, then any chunks. Raises RequestError if the upstream fails.
CallUpstream = Callable[[UpstreamCall], AsyncGenerator[UpstreamHead | bytes, None]]
JSON: Headers = [("content-type", "application/json")]
EVENT_STREAM: Headers = [("content-type", "text/event-stream; charset=utf-8"), ("cache-control", "no-cache")]
