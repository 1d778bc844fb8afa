"""The whole service in one process, without Ray: the real store, indexes, models, routes and HTTP client."""

import asyncio

import httpx2

from deployments.routes.app import build_routes
from deployments.routes.ingress import Ingress
from deployments.upstream_client import UpstreamClient
from paracache.settings import parse_settings
from pipeline.access import Access
from pipeline.api import Api
from pipeline.index.replica import SearchReplica
from pipeline.index.snapshot import Snapshots
from pipeline.service import Service, Stages
from pipeline.store.feed import Feed
from pipeline.upstreams import Upstream
from tests.support.server import ADMIN, ADMIN_KEY, chat_body


class InProcess:
    """Put a stage's name in `broken` or `stalled` to make it fail."""

    def __init__(self, database, folder, models, upstream_url, keys=None, **args):
        settings = parse_settings(args)
        self.database, self.models = database, models
        self.broken, self.stalled, self.stage_calls = set(), set(), []
        shards = settings.search.shards
        feeds = [Feed(database, models.plan.embedder, shard, shards) for shard in range(shards)]
        self.shards = [SearchReplica(feed, Snapshots(str(folder / "snapshots"), feed.name)) for feed in feeds]
        upstreams = [Upstream(name="default", url=upstream_url, key_env="PARACACHE_UPSTREAM_KEY")]
        self._client = UpstreamClient(upstreams, settings.llm.timeout_seconds)
        stages = Stages(self._embed, self._search, models.plan.matcher(self._evaluate), self._client.send)
        self.service = Service(database, stages, settings, settings, upstreams)
        routes = build_routes(self.service, self._statuses)
        limits = (settings.max_request_bytes, settings.gateway.max_in_flight)
        self.app = Ingress(Access(keys, ADMIN_KEY), Api(self.service, False).handle, routes, *limits)
        self.http = httpx2.AsyncClient(transport=httpx2.ASGITransport(self.app), base_url="http://127.0.0.1")

    async def close(self):
        await self._client.close()

    async def ask(self, question, headers=None, **fields):
        return await self.http.post("/v1/chat/completions", json=chat_body(question, **fields), headers=headers)

    async def admin(self, method, path, json=None, **params):
        return await self.http.request(method, f"/admin{path}", params=params, json=json, headers=ADMIN)

    async def stats(self):
        return (await self.admin("GET", "/stats")).json()

    async def _enter(self, stage):
        self.stage_calls.append(stage)
        if stage in self.broken:
            raise RuntimeError(stage)
        if stage in self.stalled:
            await asyncio.sleep(60)

    async def _embed(self, text):
        await self._enter("embedder")
        return self.models.embed([text])[0]

    async def _search(self, request):
        await self._enter("search")
        return [found for shard in self.shards for found in (await shard.search([request]))[0]]

    async def _evaluate(self, pair):
        await self._enter("evaluator")
        return self.models.evaluator.predict([pair])[0]

    async def _statuses(self):
        return {f"Search{number}": shard.status() for number, shard in enumerate(self.shards)}
