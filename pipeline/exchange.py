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
    asked.only_if_cached |= policy.replay
    parsed = adapter.parse(json_object(request.body))
    if parsed.reads_upstream_state and caller.shares_upstream_account:
        raise shared_account_error()
    upstream = router.upstream_for(parsed.model, adapter.api)
    # The header speaks for user text. It cannot stand for a tool's result.
    declared = asked.question if parsed.question else None
    rest = (adapter.name, upstream, declared is not None, parsed.context)
    scope = scope_of(request, caller, asked, router, policy, parsed.end_user, *rest)
    question = declared or parsed.question
    owner = (caller.tenant, asked.namespace, parsed.model)
    query = Query(scope, question, *owner, parsed.plain, parsed.exact_only, parsed.stateful)
    return Exchange(adapter, request, caller, upstream, parsed, asked, query)


def scope_of(
    request: Request, caller: Caller, asked: Directives, router: Router, policy: Policy, end_user: object, *rest: object
) -> bytes:
    who = (caller.tenant, asked.namespace, None if policy.share_across_users else end_user)
    return digest(*who, router.scoped_headers(request.headers), request.query, *rest)


def shared_account_error() -> RequestError:
    message = "Tenants share the server's upstream key, so they cannot reach files or other state kept there."
    return RequestError(message, 403, "upstream_state")
