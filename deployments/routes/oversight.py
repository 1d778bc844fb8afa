"""Metrics, recorded matches and verdicts, for the holder of the admin key."""

import asyncio
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from pipeline import comparison
from pipeline.directives import Mode
from pipeline.errors import RequestError
from pipeline.listing import listed_match
from pipeline.oversight import metrics
from pipeline.oversight.audit import trade_off
from pipeline.oversight.statistics import history
from pipeline.service import Service
from pipeline.stages import Overview
from pipeline.store.capacity import TALLY_MINUTES
from pipeline.store.management import LARGEST_ID
from pipeline.store.matches import Kind, give_verdict, list_matches


class Verdict(BaseModel):
    model_config = ConfigDict(extra="forbid")

    correct: bool


class Pair(BaseModel):
    model_config = ConfigDict(extra="forbid")

    a: str = Field(min_length=1, description="The question in the cache")
    b: str = Field(min_length=1, description="The question asked")
    mode: Mode | None = None


def oversight_routes(service: Service, overview: Overview) -> APIRouter:
    routes, database, matcher = APIRouter(), service.database, service.matcher

    @routes.get("/metrics")
    async def prometheus() -> Response:
        await service.writer.flush()
        figures = metrics.Metrics(database, matcher, await overview.statuses(), overview.replicas)
        return Response(await asyncio.to_thread(figures.render), media_type=metrics.CONTENT_TYPE)

    @routes.get("/admin/history")
    async def over_time(minutes: Annotated[int, Query(ge=1, le=TALLY_MINUTES)] = 60) -> dict[str, Any]:
        await service.writer.flush()
        return {"points": await asyncio.to_thread(history, database, minutes)}

    @routes.get("/admin/matches")
    async def matches(kind: Kind = "recent", limit: Annotated[int, Query(ge=1, le=1000)] = 50) -> dict[str, Any]:
        await service.writer.flush()
        rows = await asyncio.to_thread(list_matches, database, kind, limit)
        return {"matches": [listed_match(row) for row in rows]}

    @routes.post("/admin/matches/{match}")
    async def judge(match: Annotated[int, Path(ge=0, le=LARGEST_ID)], verdict: Verdict) -> dict[str, bool]:
        if not await service.writer.write(
            partial(give_verdict, match_id=match, correct=verdict.correct, judge="person")
        ):
            raise RequestError("There is no such match. It goes with its entry.", 404, "not_found")
        return {"recorded": True}

    @routes.get("/admin/trade-off")
    async def thresholds(mode: Literal["strict", "broad"] = "strict") -> dict[str, Any]:
        return {"points": await asyncio.to_thread(trade_off, database, matcher, mode)}

    @routes.post("/admin/explain")
    async def explain(pair: Pair) -> dict[str, Any]:
        mode = pair.mode or service.policy.mode
        result = await comparison.compare(matcher, service.embed, pair.a, pair.b, mode)
        return comparison.explanation(matcher, pair.a, pair.b, mode, result)

    return routes
