"""HTTP to the upstreams: bytes out and bytes back, with no retries, which are the caller's SDK's to make."""

import urllib.request
from collections.abc import AsyncIterator, Sequence

import aiohttp
from yarl import URL

from deployments.environment import server_key
from pipeline.errors import RequestError
from pipeline.http import UpstreamCall, UpstreamHead
from pipeline.upstreams import Upstream

CONNECT_SECONDS = 10
NOT_RELAYED = frozenset(
    "connection keep-alive transfer-encoding content-length content-encoding date server set-cookie alt-svc "
    "strict-transport-security trailer upgrade age".split()
)
NOT_RELAYED_PREFIXES = ("x-cache", "access-control-", "proxy-")


class UpstreamClient:
    def __init__(self, upstreams: Sequence[Upstream], timeout_seconds: float) -> None:
        self._upstreams = {upstream.name: upstream for upstream in upstreams}
        self._proxies = {upstream.name: _proxy_for(URL(upstream.url)) for upstream in upstreams}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),  # a cookie set for one caller must not go out with the next
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=timeout_seconds),
        )

    async def send(self, call: UpstreamCall) -> AsyncIterator[UpstreamHead | bytes]:
        upstream, request = self._upstreams[call.upstream], call.request
        headers = {"content-type": "application/json", **request.headers}
        if call.use_server_key and (key := server_key(upstream)):
            name = upstream.key_header or ("x-api-key" if upstream.api == "anthropic" else "authorization")
            headers[name] = f"Bearer {key}" if name == "authorization" else key
        url = URL(upstream.url + request.path + (f"?{request.query}" if request.query else ""), encoded=True)
        try:
            async with self._session.request(
                request.method,
                url,
                data=request.body or None,
                headers=headers,
                allow_redirects=False,
                proxy=self._proxies[upstream.name],
            ) as response:
                raw = (
                    (name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in response.raw_headers
                )
                relayed = [(n, v) for n, v in raw if n not in NOT_RELAYED and not n.startswith(NOT_RELAYED_PREFIXES)]
                whole = response.status != 200 or response.content_type == "application/json"
                yield UpstreamHead(response.status, relayed, await response.read() if whole else None)
                async for chunk in response.content.iter_any():
                    yield chunk
        except TimeoutError:
            raise RequestError(f"The upstream {upstream.name!r} timed out.", 504, "upstream_timeout") from None
        except aiohttp.ClientError as error:
            message = f"The connection to the upstream {upstream.name!r} failed: {type(error).__name__}."
            raise RequestError(message, 502, "upstream_unavailable") from None

    async def close(self) -> None:
        await self._session.close()


def _proxy_for(url: URL) -> str | None:
    return None if urllib.request.proxy_bypass(url.host or "") else urllib.request.getproxies().get(url.scheme)
