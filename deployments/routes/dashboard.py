"""The dashboard's files. They hold no data: the page fetches all of that with the admin key."""

from pathlib import Path

from fastapi import APIRouter, Response

from pipeline.access import Access
from pipeline.errors import RequestError
from pipeline.http import Reply

FOLDER = Path(__file__).parents[1] / "dashboard"
ASSETS_PREFIX = "/dashboard/assets/"
SESSION_PATH = "/admin/session"
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def _file(name: str) -> tuple[dict[str, str], bytes]:
    if not (path := next((path for path in FOLDER.iterdir() if path.name == name), None)):
        raise RequestError("There is no such file.", 404, "not_found")
    headers = {"content-type": f"{TYPES[path.suffix]}; charset=utf-8", "content-security-policy": POLICY}
    return headers | {"x-content-type-options": "nosniff", "cache-control": "no-cache"}, path.read_bytes()


def sign_in_page() -> Reply:
    """A browser cannot send a bearer token when it navigates, so the 401 carries the page that can."""
    headers, page = _file("index.html")
    return Reply(401, [*headers.items(), ("www-authenticate", "Bearer")], page)


def dashboard_routes(access: Access) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    @routes.get(ASSETS_PREFIX + "{name}")
    async def asset(name: str) -> Response:
        headers, content = _file(name)
        return Response(content, headers=headers)

    @routes.get("/dashboard")
    async def page() -> Response:
        return await asset("index.html")

    @routes.post(SESSION_PATH)
    async def session() -> dict[str, str]:
        return {"token": access.new_session()}

    return routes
