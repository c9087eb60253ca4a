"""The routes."""

import falcon.asgi
from falcon.asgi import Request, Response

from mynah_cluster import __version__
from mynah_cluster.frontdoor import errors
from mynah_cluster.frontdoor.client import RouterClient
from mynah_cluster.frontdoor.guard import Guard
from mynah_cluster.frontdoor.listings import Health, Models, Voices
from mynah_cluster.frontdoor.speech import Speech


class _Index:
    def __init__(self, routes: list[str]) -> None:
        self._routes = routes

    async def on_get(self, req: Request, resp: Response) -> None:
        resp.media = {"name": "mynah-cluster", "version": __version__, "routes": self._routes}


def create_app(router_address: str) -> Guard:
    router = RouterClient(router_address)
    app = falcon.asgi.App(middleware=[router])
    app.req_options.strip_url_path_trailing_slash = True
    for kind in (Exception, falcon.HTTPError):
        app.add_error_handler(kind, errors.handle)

    routes = [
        ("POST", "/v1/audio/speech", Speech(router, streams_by_default=True), None),
        ("POST", "/v1/tts", Speech(router, streams_by_default=False), None),
        ("GET", "/v1/voices", Voices(router), None),
        ("GET", "/v1/audio/voices", Voices(router), None),
        ("GET", "/v1/models", Models(router), None),
        ("GET", "/v1/models/{name:path}", Models(router), "one"),
        ("GET", "/v1/audio/models", Models(router), "audio"),
        ("GET", "/health", Health(router), None),
    ]
    for _, path, resource, suffix in routes:
        app.add_route(path, resource, suffix=suffix)
    index = _Index([f"{method} {path}" for method, path, *_ in routes])
    app.add_route("/", index)
    app.add_route("/v1", index)  # clients warm their connections here
    return Guard(app)
