"""Puts a gateway's parts together, over stages that may be remote or local."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipeline.cache import Cache
from pipeline.deadlines import Deadlines
from pipeline.http import CallUpstream
from pipeline.lease_keeper import LeaseKeeper
from pipeline.ledger import Ledger
from pipeline.matching import Matcher
from pipeline.oversight.audit import Sampler
from pipeline.oversight.auditor import Auditor
from pipeline.policy import Policy
from pipeline.proxy import Proxy
from pipeline.recorder import Recorder
from pipeline.relay import Relay
from pipeline.replay import refuse_upstream
from pipeline.serving import Serving
from pipeline.stages import Embed, Evaluate, Search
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
    judge: Evaluate | None = None  # of the audit


class Service:
    def __init__(
        self, database: Database, stages: Stages, policy: Policy, capacity: Capacity, upstreams: Sequence[Upstream]
    ) -> None:
        self.policy = policy
        self.database = database
        self.management = Management(database)
        self.reader = reader = Reader(database)
        self.writer = writer = Writer(database, capacity)
        self.ledger = Ledger(writer, policy.prices)
        self.deadlines = deadlines = Deadlines(policy.stage_deadline_seconds, writer.count)
        self.embed = deadlines.watch("embedder", stages.embed)
        evaluate = stages.matcher.evaluate and deadlines.watch("evaluator", stages.matcher.evaluate)
        self.matcher = matcher = replace(stages.matcher, evaluate=evaluate)
        search = deadlines.watch("search", stages.search)
        self.cache = Cache(reader, writer, self.embed, search, matcher, deadlines, policy)
        self.recorder = Recorder(writer, self.embed, matcher, deadlines, policy)
        sampler = Sampler(writer, matcher, policy.audit.rate, lambda: self.recorder.ttl_seconds)
        self.serving = Serving(self.cache, reader, sampler, self.ledger, deadlines, policy)
        leases = LeaseKeeper(writer, deadlines)
        call_upstream = refuse_upstream if policy.replay else stages.call_upstream
        relay = Relay(call_upstream, self.cache, self.recorder, leases, policy.max_answer_bytes)
        router = Router(upstreams, policy.forward_headers)
        self.proxy = Proxy(self.serving, relay, call_upstream, router, self.ledger, policy)
        self.auditor = stages.judge and Auditor(database, writer, leases, matcher, stages.judge, policy.audit)
        self.upkeep = Upkeep(database, writer, leases, self.recorder, matcher, stages.embed, policy, self.auditor)
