"""The least that a Serve handler can do."""

from ray import serve
from starlette.requests import Request

from deployments.placement import QUIET


class Empty:
    async def __call__(self, request: Request) -> str:
        return "ok"


app = (
    serve.deployment(Empty)
    .options(logging_config=QUIET, max_ongoing_requests=1024, ray_actor_options={"num_cpus": 0})
    .bind()
)
