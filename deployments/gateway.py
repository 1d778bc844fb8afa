"""The Gateway deployment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from deployments.environment import Environment, server_key
from deployments.handles import Handle, RemoteLLM, RemoteShards, RemoteStage, statuses
from deployments.model_choice import MatchingPlan
from deployments.options import StageOptions
from deployments.routes.app import build_routes
from deployments.routes.ingress import Ingress
from pipeline import guards
from pipeline.api import Api
from pipeline.policy import Policy
from pipeline.service import Service, Stages
from pipeline.store.capacity import Capacity
from pipeline.upstreams import Upstream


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
        self, plan: GatewayPlan, embedder: Handle, shards: list[Handle], evaluator: Handle, llm: Handle
    ) -> None:
        environment, deadline = Environment(), plan.policy.stage_deadline_seconds
        models = plan.matching
        evaluate = RemoteStage("evaluator", [evaluator], plan.evaluator, models.evaluator).batcher(deadline)
        stages = Stages(
            embed=RemoteStage("embedder", [embedder], plan.embedder, models.embedder).batcher(deadline),
            search=RemoteShards("search", shards, plan.search, models.embedder).batcher(deadline),
            matcher=models.matcher(evaluate),
            call_upstream=RemoteLLM(llm, plan.llm_timeout_seconds),
        )
        service = Service(environment.open_store(), stages, plan.policy, plan.capacity, plan.upstreams)
        guards.load_tables()
        await service.upkeep.read_settings()
        service.upkeep.start()
        self._ingress = Ingress(
            environment.access(),
            Api(service, any(map(server_key, plan.upstreams))).handle,
            build_routes(service, partial(statuses, [embedder, *shards, evaluator, llm])),
            plan.policy.max_request_bytes,
            plan.max_in_flight,
        )

    def __serve_build_asgi_app__(self) -> Ingress:
        return self._ingress
