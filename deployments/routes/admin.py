"""Entries, statistics and live settings, for the holder of the admin key."""

import asyncio
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query
from pydantic import Field

from pipeline.errors import RequestError
from pipeline.listing import listed, unreadable_example
from pipeline.live_settings import LiveSettings, stored_name
from pipeline.oversight.audit import wrong_hits
from pipeline.oversight.statistics import statistics
from pipeline.service import Service
from pipeline.stages import Overview
from pipeline.store.counters import set_overrides
from pipeline.store.management import LARGEST_ID, Selection


class Listing(Selection):
    limit: int = Field(50, ge=1, le=1000)
    before: int = Field(LARGEST_ID, ge=0, le=LARGEST_ID, description="The `next` of the page before")


class Deletion(Selection):
    all: bool = False
    dry_run: bool = False


def admin_routes(service: Service, overview: Overview) -> APIRouter:
    routes, management = APIRouter(prefix="/admin"), service.management

    async def like(selection: Selection) -> tuple[str, bytes] | None:
        if selection.similar_to is None:
            return None
        vector = None if service.matcher.unreadable(selection.similar_to) else await service.embed(selection.similar_to)
        if vector is None:
            raise unreadable_example()
        return service.matcher.embedder, vector

    @routes.get("/entries")
    async def list_entries(listing: Annotated[Listing, Query()]) -> dict[str, Any]:
        ids = islice(management.ids(listing, await like(listing), listing.before), listing.limit)
        page = await asyncio.to_thread(lambda: [listed(row) for row in management.rows(list(ids))])
        return {"entries": page, "next": page[-1]["id"] if len(page) == listing.limit else None}

    @routes.delete("/entries")
    async def delete_entries(deletion: Annotated[Deletion, Query()]) -> dict[str, Any]:
        count = await asyncio.to_thread(
            management.purge, deletion, await like(deletion), deletion.all, deletion.dry_run
        )
        return {"matched": count, "deleted": 0 if deletion.dry_run else count}

    @routes.delete("/entries/{entry}")
    async def delete_entry(entry: Annotated[int, Path(ge=0, le=LARGEST_ID)], dry_run: bool = False) -> dict[str, Any]:
        result = await delete_entries(Deletion.model_validate({"id": entry, "dry_run": dry_run}))
        if not result["matched"]:
            raise RequestError("There is no such entry.", 404, "not_found")
        return result

    @routes.get("/stats")
    async def stats() -> dict[str, Any]:
        await service.writer.flush()
        policy = service.policy
        return await asyncio.to_thread(statistics, service.database, service.matcher.embedder) | {
            "wrong_hits": await asyncio.to_thread(wrong_hits, service.database, service.matcher),
            "configured": {"mode": policy.mode, "shadow": policy.shadow, "prices": bool(policy.prices)},
            "stages": await overview.statuses(),
            "replicas": overview.replicas,
        }

    @routes.get("/settings")
    async def settings() -> LiveSettings:
        await service.upkeep.read_settings()
        thresholds = {
            f"{mode}_{part}": value for mode, parts in service.matcher.thresholds.items() for part, value in parts
        }
        return LiveSettings(**thresholds, ttl_seconds=service.recorder.ttl_seconds, max_wrong=service.upkeep.max_wrong)

    @routes.patch("/settings")
    async def change_settings(change: LiveSettings) -> LiveSettings:
        values = {
            stored_name(name, service.matcher): value for name, value in change.model_dump(exclude_unset=True).items()
        }
        await service.writer.write(lambda changes: set_overrides(changes, values))
        return await settings()

    return routes
