"""Puts a gateway's parts together, over stages that may be remote or local."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipeline.cache import Cache
from pipeline.deadlines import Deadlines
from pipeline.http import CallUpstream
from pipeline.lease_keeper import LeaseKeeper
from pipeline.matching import Matcher
from pipeline.policy import Policy
from pipeline.proxy import Proxy
from pipeline.recorder import Recorder
from pipeline.relay import Relay
from pipeline.stages import Embed, Search
from pipeline.store.capacity import Capacity
from pipeline.store.database import Database
from pipeline.store.management import Management
from pipeline.store.reader import Reader
from pipeline.store.writer import Writer
from pipeline.upkeep import Upkeep
from pipeline.upstreams import Router, Upstream


@dataclass
class Stages:
    embed: Embed
    search: Search
    matcher: Matcher
    call_upstream: CallUpstream


class Service:
    def __init__(
        self, database: Database, stages: Stages, policy: Policy, capacity: Capacity, upstreams: Sequence[Upstream]
    ) -> None:
        self.policy = policy
        self.database = database
        self.call_upstream = stages.call_upstream
        self.management = Management(database)
        self.router = Router(upstreams, policy.forward_headers)
        self.writer = Writer(database, capacity)
        deadlines = Deadlines(policy.stage_deadline_seconds, self.writer.count)
        self.embed = deadlines.watch("embedder", stages.embed)
        self.matcher = replace(stages.matcher, evaluate=deadlines.watch("evaluator", stages.matcher.evaluate))
        search = deadlines.watch("search", stages.search)
        self.cache = Cache(Reader(database), self.writer, self.embed, search, self.matcher, deadlines, policy.top_k)
        self.recorder = Recorder(self.writer, self.embed, self.matcher, deadlines, policy.ttl_seconds)
        leases = LeaseKeeper(self.writer, deadlines)
        relay = Relay(stages.call_upstream, self.cache, self.recorder, leases, policy.max_answer_bytes)
        self.proxy = Proxy(self.cache, relay, stages.call_upstream, self.router, self.writer, policy)
        self.upkeep = Upkeep(database, self.writer, leases, self.recorder, self.matcher, stages.embed)
