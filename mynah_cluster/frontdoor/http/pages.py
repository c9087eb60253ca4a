"""GET /, /v1, /playground and /openapi.json."""

from collections.abc import Sequence
from pathlib import Path

import falcon
from falcon.asgi import Request, Response

from mynah_cluster import __version__
from mynah_cluster.frontdoor.http import openapi

_PLAYGROUND = Path(__file__).parents[1] / "playground"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# With these, the browser refuses to load anything from another origin.
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src 'self' blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Pages:
    """The routes that describe the server: the playground, the route list and OpenAPI."""

    def __init__(self) -> None:
        self.routes: Sequence[str] = ()
        files = (path for path in _PLAYGROUND.rglob("*") if path.suffix in _TYPES)
        self.files = {path.relative_to(_PLAYGROUND).as_posix(): path.read_bytes() for path in files}
        self._openapi = openapi.document()

    async def on_get(self, req: Request, resp: Response) -> None:
        resp.append_header("Vary", "Accept")
        if "text/html" in req.accept:
            await self.on_get_file(req, resp, "index.html")
        else:
            await self.on_get_routes(req, resp)

    async def on_get_routes(self, req: Request, resp: Response) -> None:
        resp.media = {"name": "mynah-cluster", "version": __version__, "routes": self.routes}
        resp.media["ok"] = True  # for the get_status of Cartesia's SDK

    async def on_get_file(self, req: Request, resp: Response, name: str) -> None:
        if name not in self.files:
            raise falcon.HTTPNotFound
        resp.data = self.files[name]
        resp.content_type = f"{_TYPES[Path(name).suffix]}; charset=utf-8"
        resp.set_headers(_PAGE_HEADERS)

    async def on_get_openapi(self, req: Request, resp: Response) -> None:
        resp.media = self._openapi

    on_head, on_head_routes = on_get, on_get_routes
