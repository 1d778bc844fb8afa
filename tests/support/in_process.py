"""The whole service in one process, without Ray: the real store, indexes, models, routes and HTTP client."""

import asyncio

import anthropic
import httpx2
import openai
import uvicorn

from deployments.environment import Environment
from deployments.evaluator_choice import audit_judge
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
from tests.support.server import ADMIN, ADMIN_KEY, chat_body, free_port


class InProcess:
    """Put a stage's name in `broken` or `stalled` to make it fail."""

    def __init__(self, database, folder, models, keys=None, **args):
        settings = parse_settings(args)
        self.database, self.models, self._server = database, models, None
        self.broken, self.stalled, self.stage_calls = set(), set(), []
        shards = settings.search.shards
        self.replicas = {f"Search{shard}": 1 for shard in range(shards)}
        feeds = [Feed(database, models.plan.embedder, shard, shards) for shard in range(shards)]
        self.shards = [SearchReplica(feed, Snapshots(str(folder / "snapshots"), feed.name)) for feed in feeds]
        upstreams = Environment().upstreams(settings.upstreams)
        self._client = UpstreamClient(upstreams, settings.llm.timeout_seconds)
        judge = audit_judge(settings.audit.judge, upstreams)
        stages = Stages(self._embed, self._search, models.plan.matcher(self._evaluate), self._client.send, judge)
        self.service = Service(database, stages, settings, settings, upstreams)
        access = Access(keys, ADMIN_KEY)
        routes = build_routes(self.service, self, access)
        limits = (settings.max_request_bytes, settings.gateway.max_in_flight)
        self.app = Ingress(access, Api(self.service, False).handle, routes, self.service.ledger.finish, *limits)
        self.http = httpx2.AsyncClient(transport=httpx2.ASGITransport(self.app), base_url="http://127.0.0.1")

    def openai(self, key="sk-test"):
        return openai.AsyncOpenAI(base_url="http://127.0.0.1/v1", api_key=key, max_retries=0, http_client=self.http)

    def anthropic(self, key="sk-ant-test"):
        return anthropic.AsyncAnthropic(base_url="http://127.0.0.1", api_key=key, max_retries=0, http_client=self.http)

    async def listen(self):
        """Serves on a loopback port, for clients that cannot take a transport."""
        self._server = uvicorn.Server(uvicorn.Config(self.app, "127.0.0.1", free_port(), log_level="error"))
        self._serving = asyncio.create_task(self._server.serve())
        while not self._server.started:
            await asyncio.sleep(0.01)
        return f"http://127.0.0.1:{self._server.config.port}"

    async def close(self):
        if self._server:
            self._server.should_exit = True
            await self._serving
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

    async def statuses(self):
        return {f"Search{number}": shard.status() for number, shard in enumerate(self.shards)}
