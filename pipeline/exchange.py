"""One LLM request, read into a scope and a question."""

from dataclasses import dataclass

from pipeline.access import Caller
from pipeline.directives import Directives, parse_directives
from pipeline.errors import RequestError
from pipeline.http import Request
from pipeline.keys import Query, digest
from pipeline.policy import Policy
from pipeline.protocols.base import Adapter, Parsed, json_object
from pipeline.upstreams import Router


@dataclass(slots=True)
class Exchange:
    adapter: Adapter
    request: Request
    caller: Caller
    upstream: str
    parsed: Parsed
    asked: Directives
    query: Query


def read_exchange(adapter: Adapter, request: Request, caller: Caller, router: Router, policy: Policy) -> Exchange:
    asked = parse_directives(request.headers, policy.mode)
    parsed = adapter.parse(json_object(request.body))
    if parsed.reads_upstream_state and caller.shares_upstream_account:
        raise shared_account_error()
    upstream = router.upstream_for(parsed.model, adapter.api)
    # The header speaks for user text. It cannot stand for a tool's result.
    declared = asked.question if parsed.question else None
    scope = digest(
        caller.tenant,
        asked.namespace,
        None if policy.share_across_users else parsed.end_user,
        adapter.name,
        upstream,
        router.scoped_headers(request.headers),
        request.query,
        declared is not None,
        parsed.context,
    )
    question = declared or parsed.question
    query = Query(scope, question, caller.tenant, asked.namespace, parsed.model, parsed.plain, parsed.exact_only)
    return Exchange(adapter, request, caller, upstream, parsed, asked, query)


def shared_account_error() -> RequestError:
    message = "Tenants share the server's upstream key, so they cannot use files or other state kept at the upstream."
    return RequestError(message, 403, "upstream_state")
