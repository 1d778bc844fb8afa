"""Get and put, for any LLM."""

import asyncio
import time
from typing import Annotated, Any, Literal

import fastapi
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, JsonValue

from pipeline.access import Caller
from pipeline.cache import Hit, Miss
from pipeline.directives import Directives, Mode, label, parse_directives, tag_labels
from pipeline.entries import TEXT
from pipeline.errors import RequestError
from pipeline.freshness import is_about_the_present
from pipeline.keys import PlainRequest, Query, digest
from pipeline.matching import PRESENT_MOMENT
from pipeline.oversight.feedback import take_feedback
from pipeline.recorder import Answer
from pipeline.replay import as_any_tenant
from pipeline.replies import hit_headers, miss_headers
from pipeline.service import Service
from pipeline.store.management import LARGEST_ID, NO_NUL, Selection


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    question: str = Field(min_length=1)
    model: str = Field("", min_length=0)
    system: str = Field("", min_length=0)
    user: str | None = None
    context: JsonValue = Field(None, description="Anything else that can change the answer")
    namespace: str | None = None


class Lookup(Question):
    mode: Mode | None = None


class Put(Question):
    answer: str = Field(min_length=1)
    ttl: int | None = Field(None, gt=0, lt=10**10, description="Seconds")
    tags: list[str] = []
    exact_only: bool = False


class Found(BaseModel):
    hit: bool
    answer: str | None = None
    entry: int | None = None
    question: str | None = Field(None, description="The stored question")
    match: Literal["exact", "semantic"] | None = None
    score: float | None = None
    age: float | None = None
    reason: str | None = None


class Stored(BaseModel):
    stored: bool
    entry: int | None = None
    reason: str | None = None


class Feedback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    entry: int = Field(ge=0, le=LARGEST_ID, description="The hit's X-Cache-Entry")
    question: str = Field(min_length=0, description="As it was asked")
    correct: bool


class Purge(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: int | None = Field(None, ge=0, le=LARGEST_ID)
    tag: str | None = Field(None, pattern=NO_NUL)
    namespace: str | None = Field(None, pattern=NO_NUL)
    all: bool = False


def cache_routes(service: Service) -> APIRouter:
    routes = APIRouter(prefix="/cache")

    def read(body: Question, request: Request, caller: Caller) -> tuple[Query, Directives]:
        asked = parse_directives(request.state.headers, service.policy.mode)
        namespace = asked.namespace if body.namespace is None else label(body.namespace, "namespace")
        tenant, user = caller.tenant, None if service.policy.share_across_users else body.user
        scope = digest(tenant, namespace, user, TEXT, body.model, body.system, body.context)
        plain = PlainRequest(body.system.strip()) if body.context is None else None
        return Query(scope, body.question, tenant, namespace, body.model, plain), asked

    @routes.post("/lookup", response_model=Found)
    async def lookup(body: Lookup, request: Request, response: Response) -> Any:
        async def find(caller: Caller) -> Hit | Miss:
            query, asked = read(body, request, caller)
            asked.mode = body.mode or asked.mode
            return await service.serving.find(query, asked)

        if service.policy.replay:
            found = await as_any_tenant(service.management, request.state.caller, find, lambda f: isinstance(f, Miss))
        else:
            found = await find(request.state.caller)
        service.ledger.outcome(found, body.model)
        if not isinstance(found, Hit):
            response.headers.update(dict(miss_headers(found)))
            return Found(hit=False, reason=found.reason, score=found.score)
        response.headers.update(dict(hit_headers(found)))
        entry, match, score, _ = found
        about = {"entry": entry.id, "question": entry.question, "age": time.time() - entry.created_at}
        return {"hit": True, "answer": entry.answer.decode(), "match": match, "score": score, **about}

    @routes.post("/entries")
    async def put(body: Put, request: Request) -> Stored:
        query, asked = read(body, request, request.state.caller)
        asked.ttl, asked.tags = body.ttl or asked.ttl, tag_labels([*asked.tags, *body.tags], "tags")
        answer = Answer(body.answer.encode(), TEXT, body.exact_only)
        if len(answer.content) > service.policy.max_answer_bytes:
            limit = f"{service.policy.max_answer_bytes:,} bytes (the setting max_answer_bytes)"
            raise RequestError(f"The answer is larger than {limit}.", 413, "request_too_large", "answer")
        if not asked.write or is_about_the_present(body.question):
            return Stored(stored=False, reason=PRESENT_MOMENT if asked.write else "no-store")
        entry = await service.recorder.save(query, asked, answer, service.recorder.start_embedding(body.question))
        return Stored(stored=True, entry=entry.id)

    @routes.delete("/entries")
    async def purge(chosen: Annotated[Purge, fastapi.Query()], request: Request) -> dict[str, int]:
        """Only the caller's own entries. Warmed ones are the operator's."""
        conditions = chosen.model_dump(exclude={"all"}, exclude_none=True)
        if not (conditions or chosen.all):
            raise RequestError("Give `id`, `tag` or `namespace`, or `all` to delete every entry of yours.")
        own = Selection(**conditions, tenant=request.state.caller.tenant, warmed=False)
        return {"deleted": await asyncio.to_thread(service.management.purge, own, None, False, False)}

    @routes.post("/feedback")
    async def feedback(body: Feedback, request: Request) -> dict[str, bool]:
        tenant, retention = request.state.caller.tenant, service.recorder.ttl_seconds
        write = service.deadlines.watch("store", service.writer.write)
        if refusal := await write(
            lambda changes: take_feedback(changes, tenant, body.entry, body.question, body.correct, retention)
        ):
            raise refusal
        service.writer.count(f"feedback:{'right' if body.correct else 'wrong'}")
        return {"recorded": True}

    return routes
