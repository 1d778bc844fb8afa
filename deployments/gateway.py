"""The Gateway deployment."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass

from deployments.environment import Environment, server_key
from deployments.evaluator_choice import audit_judge
from deployments.handles import Handle, RemoteLLM, RemoteShards, RemoteStage, ServeOverview
from deployments.matching_plan import MatchingPlan
from deployments.options import StageOptions
from deployments.routes.app import build_routes
from deployments.routes.ingress import Ingress
from pipeline import guards
from pipeline.api import Api
from pipeline.policy import Policy
from pipeline.service import Service, Stages
from pipeline.store.capacity import Capacity
from pipeline.tasks import detach, repeat
from pipeline.upstreams import Upstream

COUNT_REPLICAS_SECONDS = 5
YOUNG_OBJECTS = 20_000  # the usual 700 is less than the requests in flight hold, so each would be scanned


@dataclass(frozen=True)
class GatewayPlan:
    policy: Policy
    capacity: Capacity
    matching: MatchingPlan
    upstreams: Sequence[Upstream]
    embedder: StageOptions
    search: StageOptions
    evaluator: StageOptions
    llm_timeout_seconds: float
    max_in_flight: int


class Gateway:
    async def __init__(  # type: ignore[misc]
        self, plan: GatewayPlan, embedder: Handle, shards: list[Handle], evaluator: Handle | None, llm: Handle
    ) -> None:
        environment, deadline = Environment(), plan.policy.stage_deadline_seconds
        models = plan.matching
        embed = RemoteStage("embedder", [embedder], plan.embedder, models.embedder, deadline)
        search = RemoteShards("search", shards, plan.search, models.embedder, deadline)
        evaluate = None
        if evaluator:
            evaluate = RemoteStage("evaluator", [evaluator], plan.evaluator, models.evaluator, deadline)
        stages = Stages(
            embed=embed.batcher,
            search=search.batcher,
            matcher=models.matcher(evaluate.batcher if evaluate else None),
            call_upstream=RemoteLLM(llm, plan.llm_timeout_seconds),
            judge=audit_judge(plan.policy.audit.judge, plan.upstreams),
        )
        service = Service(environment.open_store(), stages, plan.policy, plan.capacity, plan.upstreams)
        guards.load_tables(models.languages)
        await service.upkeep.read_settings()
        service.upkeep.start()
        gc.set_threshold(YOUNG_OBJECTS)
        access, overview = environment.access(), ServeOverview([*filter(None, [embedder, *shards, evaluator, llm])])

        async def fit_to_replicas() -> None:
            await overview.count_replicas()
            for stage in filter(None, (embed, search, evaluate)):
                stage.fit(overview.replicas)

        detach(repeat("Counting replicas", fit_to_replicas, COUNT_REPLICAS_SECONDS))
        self._ingress = Ingress(
            access,
            Api(service, any(map(server_key, plan.upstreams))).handle,
            build_routes(service, overview, access),
            service.ledger.finish,
            plan.policy.max_request_bytes,
            plan.max_in_flight,
        )

    def __serve_build_asgi_app__(self) -> Ingress:
        return self._ingress
