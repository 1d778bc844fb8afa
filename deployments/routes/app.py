"""The routes outside /v1."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException

from deployments.routes.admin import admin_routes
from deployments.routes.cache import cache_routes
from deployments.routes.dashboard import dashboard_routes
from deployments.routes.oversight import oversight_routes
from pipeline.access import Access
from pipeline.errors import RequestError, StageError
from pipeline.protocols.base import openai_error
from pipeline.service import Service
from pipeline.stages import Overview


def build_routes(service: Service, overview: Overview, access: Access) -> FastAPI:
    app = FastAPI(title="Paracache", docs_url=None, redoc_url=None, redirect_slashes=False)
    app.include_router(cache_routes(service))
    app.include_router(admin_routes(service, overview))
    app.include_router(oversight_routes(service, overview))
    app.include_router(dashboard_routes(access))
    for kind in (RequestError, StageError, SQLAlchemyError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _error_response)

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz")
    async def readyz() -> JSONResponse:
        """A replica answers only once it has loaded its model, or caught up with the store."""
        waiting = [name for name, status in (await overview.statuses()).items() if status is None]
        return JSONResponse({"ready": not waiting, "waiting_for": waiting}, 503 if waiting else 200)

    return app


async def _error_response(_: Request, cause: Exception) -> Response:
    if isinstance(cause, RequestError):
        error = cause
    elif isinstance(cause, RequestValidationError):
        problem = cause.errors()[0]
        name = ".".join(map(str, problem["loc"][1:])).encode(errors="replace").decode() or "body"
        error = RequestError(f"`{name}`: {problem['msg']}.", param=name)
    elif isinstance(cause, HTTPException):
        error = RequestError(f"{cause.detail}.", cause.status_code)
    else:
        error = RequestError(str(cause if isinstance(cause, StageError) else StageError("store")), 503, "unavailable")
    return JSONResponse(openai_error(error), error.status, getattr(cause, "headers", None))
