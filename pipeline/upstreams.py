"""Which upstream a request goes to, and with which headers."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from pipeline.access import Caller
from pipeline.errors import RequestError
from pipeline.http import Request, UpstreamCall

LOCAL = "local"
DEFAULT = "default"
DEFAULT_ANTHROPIC = "default-anthropic"
ACCOUNT_HEADERS = ("openai-organization", "openai-project", "anthropic-workspace-id", "anthropic-user-profile-id")
# These can change the answer, so they are part of the scope.
SCOPED_HEADERS = (*ACCOUNT_HEADERS, "openai-beta", "anthropic-beta", "anthropic-version")
UNSCOPED_HEADERS = (
    *("accept", "content-type", "user-agent", "idempotency-key", "x-client-request-id"),
    *("traceparent", "tracestate", "http-referer", "x-title"),
)


class Upstream(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = Field(min_length=1)
    url: str
    api: Literal["openai", "anthropic"] = "openai"
    models: tuple[str, ...] = ("*",)
    key_env: tuple[str, ...] = ()
    key_header: Literal["authorization", "api-key", "x-api-key"] | None = None

    @property
    def takes_callers_key(self) -> bool:
        """A caller has one key, for the default upstream. Another that has a key of its own never sees it."""
        return self.name in (DEFAULT, DEFAULT_ANTHROPIC) or not self.key_env

    @field_validator("key_env", "models", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("url")
    @classmethod
    def _is_a_base_url(cls, url: str) -> str:
        if not url.startswith(("http://", "https://")) or any(sign in url for sign in "@?#"):
            raise ValueError("must be an http(s) URL such as https://api.openai.com/v1, with no credentials or query")
        return url.rstrip("/")


def route(upstreams: Sequence[Upstream], model: str, api: str = "openai") -> Upstream:
    """The first that matches."""
    for upstream in upstreams:
        if upstream.api == api and any(fnmatchcase(model, pattern) for pattern in upstream.models):
            return upstream
    raise RequestError(f"No {api} upstream is configured for this model.", 404, "model_not_found", "model")


class Router:
    def __init__(self, upstreams: Sequence[Upstream], extra_headers: Sequence[str]) -> None:
        self.upstreams = upstreams
        self._route = lru_cache(maxsize=256)(partial(route, upstreams))
        self._with_own_key = {upstream.name for upstream in upstreams if not upstream.takes_callers_key}
        self._scoped = (*SCOPED_HEADERS, *(name.lower() for name in extra_headers))

    def upstream_for(self, model: str, api: str) -> str:
        if model == LOCAL:
            return LOCAL
        return self._route(model, api).name

    def scoped_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {name: headers[name] for name in headers.keys() & self._scoped}

    def call(self, upstream: str, request: Request, caller: Caller) -> UpstreamCall:
        headers = {
            name: request.headers[name] for name in (*self._scoped, *UNSCOPED_HEADERS) if name in request.headers
        }
        credentials = {} if upstream in self._with_own_key else caller.credentials
        return UpstreamCall(upstream, request._replace(headers=headers | credentials), not credentials)
