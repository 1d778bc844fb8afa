"""The routes outside /v1."""

from collections.abc import Awaitable, Callable, Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException

from deployments.routes.admin import admin_routes
from deployments.routes.cache import cache_routes
from pipeline.errors import RequestError, StageError
from pipeline.protocols.base import openai_error
from pipeline.service import Service

Statuses = Callable[[], Awaitable[Mapping[str, Mapping[str, int] | None]]]


def build_routes(service: Service, statuses: Statuses) -> FastAPI:
    app = FastAPI(title="Paracache", docs_url=None, redoc_url=None, redirect_slashes=False)
    app.include_router(cache_routes(service))
    app.include_router(admin_routes(service, statuses))
    for kind in (RequestError, StageError, SQLAlchemyError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _error_response)

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz")
    async def readyz() -> JSONResponse:
        """A replica answers only once it has loaded its model, or caught up with the store."""
        waiting = [name for name, status in (await statuses()).items() if status is None]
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
