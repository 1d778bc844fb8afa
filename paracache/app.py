"""The application that `serve run config.yaml` builds."""

from dataclasses import replace
from importlib.metadata import packages_distributions
from typing import Any, TypeVar

import ray
from ray import serve
from ray.serve.context import _get_global_client

from deployments.environment import Environment
from deployments.evaluator_choice import audit_judge
from deployments.gateway import Gateway, GatewayPlan
from deployments.llm import LLM
from deployments.matching_plan import plan_matching
from deployments.options import MatchingOptions, ModelOptions
from deployments.placement import Cluster, deployment
from deployments.stages import REMOTE_CALLS, Embedder, Evaluator, Search
from paracache.settings import Settings, parse_settings
from pipeline.access import is_loopback
from pipeline.errors import ParacacheError
from pipeline.policy import Policy
from pipeline.post_processors import load_post_processor
from pipeline.store.capacity import Capacity

Model = TypeVar("Model", bound=ModelOptions)
# Together these leave at least a quarter of one card for a warm-up job.
MODEL_GPU_SHARE = 0.25
SEARCH_GPU_SHARE = 0.2
BATCHES_PER_REPLICA = 0.8  # so a replica is added once those that run are busy four fifths of the time
MAX_BATCHES_PER_REPLICA = 16
REQUESTS_PER_REPLICA = 128
SPARE_SLOTS = 1024  # so that our own 429 comes before Serve's, which is not OpenAI-shaped


def build(args: dict[str, Any]) -> serve.Application:
    settings, environment, cluster = parse_settings(args), Environment(), Cluster.current()
    _refuse_unsafe_start(environment, cluster)
    environment.access()  # a bad keys file or store stops the start here, with one clear message
    environment.open_store().close()
    if environment.uses_sqlite() and ray.is_initialized():  # a node that joins later must not start a second cache
        cluster = replace(cluster, home=ray.get_runtime_context().get_node_id())
    load_post_processor(settings.post_processor)
    audit_judge(settings.audit.judge, environment.upstreams(settings.upstreams))
    return assemble(settings, environment, cluster)


def assemble(settings: Settings, environment: Environment, cluster: Cluster) -> serve.Application:
    matching, upstreams = plan_matching(settings), environment.upstreams(settings.upstreams)
    has_gpu_faiss = cluster.gpus and any("gpu" in name for name in packages_distributions().get("faiss", ()))
    embedder, evaluator = _sized(cluster, settings.embedder), _sized(cluster, settings.evaluator)
    search = cluster.size(
        settings.search, BATCHES_PER_REPLICA, SEARCH_GPU_SHARE / settings.search.shards if has_gpu_faiss else 0
    )
    llm = cluster.size(settings.llm, min(REQUESTS_PER_REPLICA, settings.llm.max_in_flight / 2))
    gateway = cluster.size(settings.gateway, REQUESTS_PER_REPLICA)
    plan = GatewayPlan(
        Policy(**settings.model_dump(include=set(Policy.model_fields))),
        Capacity(**settings.model_dump(include=set(Capacity.model_fields))),
        matching,
        upstreams,
        embedder,
        search,
        evaluator,
        llm.timeout_seconds,
        gateway.max_in_flight,
    )
    shard_threads = max(1, (search.threads or 1) // search.shards)
    return deployment(cluster, serve.ingress()(Gateway), "Gateway", gateway, gateway.max_in_flight + SPARE_SLOTS).bind(
        plan,
        deployment(cluster, Embedder, "Embedder", embedder, MAX_BATCHES_PER_REPLICA).bind(
            embedder, matching.embedder, embedder.threads
        ),
        [
            deployment(cluster, Search, f"Search{shard}", search, MAX_BATCHES_PER_REPLICA).bind(
                search, shard, matching.embedder, shard_threads
            )
            for shard in range(search.shards)
        ],
        deployment(cluster, Evaluator, "Evaluator", evaluator, MAX_BATCHES_PER_REPLICA).bind(
            MatchingOptions(evaluator=evaluator, upstreams=settings.upstreams), matching.evaluator, evaluator.threads
        )
        if matching.has_evaluator
        else None,
        deployment(cluster, LLM, "LLM", llm, llm.max_in_flight).bind(llm, upstreams, llm.threads),
    )


def _sized(cluster: Cluster, model: Model) -> Model:
    if model.is_remote:
        return cluster.size(model, REMOTE_CALLS / 2)
    return cluster.size(model, BATCHES_PER_REPLICA, 0 if model.kind == "onnx" else MODEL_GPU_SHARE)


def _refuse_unsafe_start(environment: Environment, cluster: Cluster) -> None:
    client = _get_global_client(raise_if_no_controller_running=False) if ray.is_initialized() else None
    if client and not environment.keys_file and not is_loopback(client.http_config.host):
        raise ParacacheError(
            f"http_options.host is {client.http_config.host}, where anyone could use the cache and its upstream key. "
            "Set PARACACHE_KEYS_FILE, or listen on 127.0.0.1."
        )
    if cluster.nodes > 1 and environment.uses_sqlite():
        raise ParacacheError(
            "This cluster has several nodes, and each would get a SQLite cache of its own. "
            "Set PARACACHE_STORE_URL to a PostgreSQL or MySQL database."
        )
    if cluster.nodes > 1 and not environment.admin_key:
        raise ParacacheError("A cluster of several nodes needs PARACACHE_ADMIN_KEY, the same on each.")
