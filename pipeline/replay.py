"""Replay for tests: the upstream is never called, and a recording answers whatever key is sent."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import TypeVar

from pipeline.access import Caller
from pipeline.errors import RequestError
from pipeline.http import UpstreamCall, UpstreamHead
from pipeline.store.management import Management

Result = TypeVar("Result")


def not_recorded(reason: str) -> RequestError:
    message = f"Paracache is in replay mode, and has no recorded answer to this request ({reason}). Record it again."
    return RequestError(message, 504, "not_cached")


async def refuse_upstream(call: UpstreamCall) -> AsyncGenerator[UpstreamHead | bytes, None]:
    raise not_recorded("this route is never cached")
    yield  # makes this a generator, as the real call is


async def as_any_tenant(
    management: Management,
    caller: Caller,
    attempt: Callable[[Caller], Awaitable[Result]],
    missed: Callable[[Result], bool],
) -> Result:
    """Without a keys file a tenant is the hash of a key, which CI does not have. Named tenants stay apart."""
    result = await attempt(caller)
    if missed(result) and not caller.shares_upstream_account:
        for tenant in await asyncio.to_thread(management.tenants):
            if tenant != caller.tenant and not missed(other := await attempt(caller._replace(tenant=tenant))):
                return other
    return result
