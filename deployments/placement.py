"""How each stage is sized and scaled on the cluster at hand."""

import os
from dataclasses import dataclass
from typing import Any, TypeVar

import ray
from ray import serve
from ray.serve.deployment import Deployment

from deployments.options import Scaling

Scaled = TypeVar("Scaled", bound=Scaling)
MAX_THREADS = 4
QUEUED_CALLS = 64
# At its usual level, Serve builds an access record for every call, even where it then drops it.
QUIET: dict[str, Any] = {"log_level": "WARNING", "enable_access_log": False}


@dataclass(frozen=True)
class Cluster:
    cpus: int
    gpus: float
    nodes: int
    home: str | None = None  # the node that all replicas must stay on

    @classmethod
    def current(cls) -> "Cluster":
        """Asks Ray, not torch: the builder runs on a node that may have no GPU of its own."""
        if not ray.is_initialized():
            return cls(os.cpu_count() or 1, 0, 1)
        resources = ray.cluster_resources()
        return cls(int(resources.get("CPU", 1)), resources.get("GPU", 0), sum(node["Alive"] for node in ray.nodes()))

    def size(self, options: Scaled, target: float, gpu_share: float = 0) -> Scaled:
        """Fills in whatever the settings leave open."""
        chosen = {
            "max_replicas": max(options.min_replicas, 2, self.cpus // MAX_THREADS),
            "target_ongoing_requests": target,
            "gpus": gpu_share if self.gpus else 0,
            "threads": max(1, min(self.cpus // self.nodes, MAX_THREADS)),
        }
        return options.model_copy(
            update={name: value for name, value in chosen.items() if getattr(options, name) is None}
        )


def deployment(cluster: Cluster, implementation: Any, name: str, scaling: Scaling, max_ongoing: int) -> Deployment:
    placement = {"label_selector": {"ray.io/node-id": cluster.home}} if cluster.home else {}
    look_back = min(10, max(2, scaling.upscale_delay_seconds))
    configured: Deployment = serve.deployment(implementation).options(
        name=name,
        max_ongoing_requests=max_ongoing,
        max_queued_requests=QUEUED_CALLS,
        ray_actor_options={"num_cpus": scaling.cpus, "num_gpus": scaling.gpus, **placement},
        logging_config=QUIET,
        health_check_period_s=2,
        health_check_timeout_s=10,
        graceful_shutdown_wait_loop_s=0.2,
        autoscaling_config={
            "min_replicas": scaling.min_replicas,
            "max_replicas": scaling.max_replicas,
            "target_ongoing_requests": scaling.target_ongoing_requests,
            "upscale_delay_s": scaling.upscale_delay_seconds,
            "downscale_delay_s": scaling.downscale_delay_seconds,
            "look_back_period_s": look_back,
            "metrics_interval_s": look_back / 2,
        },
    )
    return configured
