"""Build the ASGI app: its routes, and the middleware around them."""

from resource import RLIMIT_NOFILE, getrlimit
from typing import Literal, NamedTuple

import falcon.asgi

from mynah_cluster.audio import encoding
from mynah_cluster.config.policy import Policy
from mynah_cluster.frontdoor import errors
from mynah_cluster.frontdoor.asgi import App
from mynah_cluster.frontdoor.client import RouterClient
from mynah_cluster.frontdoor.http.captioned_speech import CaptionedSpeech
from mynah_cluster.frontdoor.http.cartesia.events import CartesiaEvents
from mynah_cluster.frontdoor.http.cartesia.voices import CLONE_PATH, CartesiaVoices
from mynah_cluster.frontdoor.http.elevenlabs import speech as elevenlabs
from mynah_cluster.frontdoor.http.elevenlabs import voices as elevenlabs_voices
from mynah_cluster.frontdoor.http.models import Models
from mynah_cluster.frontdoor.http.monitoring import Health, Metrics
from mynah_cluster.frontdoor.http.pages import Pages
from mynah_cluster.frontdoor.http.replies import Responder
from mynah_cluster.frontdoor.http.speech import Speech
from mynah_cluster.frontdoor.http.voices import Voices
from mynah_cluster.frontdoor.middleware.access import Access
from mynah_cluster.frontdoor.middleware.hosts import AllowedHosts
from mynah_cluster.frontdoor.middleware.limits import RequestLimits
from mynah_cluster.frontdoor.middleware.tracing import Tracing
from mynah_cluster.frontdoor.network.table import ConnectionTable
from mynah_cluster.frontdoor.realtime import websocket
from mynah_cluster.frontdoor.realtime.wyoming_server import WyomingServer
from mynah_cluster.frontdoor.reloading import Reloading
from mynah_cluster.frontdoor.shutdown import ShutdownEvent
from mynah_cluster.host.memory import limit_heap_growth
from mynah_cluster.host.updates import Reader
from mynah_cluster.synthesis.cloning import Cloner
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.text.spoken import normalize
from mynah_cluster.voices.store import VoiceStore, data_folder


class _Route(NamedTuple):
    """A path, and the Falcon resource that serves it."""

    path: str
    resource: object
    suffix: str | None = None
    access: Literal["keyed", "list", "public"] = "keyed"  # who may GET it


def create_app(
    router: RouterClient,
    policy: Policy,
    wyoming_fd: int | None = None,
    policies: Reader[Policy] | None = None,
) -> Tracing:
    limit_heap_growth()
    store = VoiceStore(data_folder(policy.data_dir), policy.max_voices)
    cloner = Cloner(router, store)
    service, shutdown = SpeechService(router, cloner, store, policy), ShutdownEvent()
    responder = Responder(service)
    speech, voices = Speech(service, responder), Voices(router, cloner, store, policy)
    models, pages = Models(router, policy.aliases), Pages()
    eleven_speech = elevenlabs.ElevenLabsSpeech(responder)
    eleven_voices = elevenlabs_voices.ElevenLabsVoices(voices)
    routes = [
        _Route("/v1/audio/speech", speech),
        _Route("/v1/tts", speech, "whole"),
        _Route("/dev/captioned_speech", CaptionedSpeech(responder)),
        _Route("/tts/bytes", speech, "cartesia"),
        _Route("/tts/sse", CartesiaEvents(responder)),
        _Route("/voices", cartesia_voices := CartesiaVoices(voices), access="list"),
        _Route("/voices/{name}", cartesia_voices, "one"),
        _Route(CLONE_PATH, cartesia_voices, "clone"),
        *(_Route(path, websocket.UpgradeRequired()) for path in websocket.DIALECTS),
        _Route("/v1/voices", voices, access="list"),
        _Route("/v1/voices/{name}", voices, "one"),
        _Route("/v1/audio/voices", voices, access="list"),
        _Route("/v1/audio/voices/{name}", voices, "one"),
        *(_Route(path, eleven_speech, suffix) for path, suffix in elevenlabs.ROUTES.items()),
        _Route(elevenlabs_voices.ADD_PATH, eleven_voices, "add"),
        _Route("/v2/voices", eleven_voices, access="list"),
        _Route("/v1/models", models, access="list"),
        _Route("/v1/models/{name:path}", models, "one"),
        _Route("/v1/audio/models", models, "audio", "list"),
        _Route("/health", Health(router), access="public"),
        _Route("/metrics", Metrics(router)),
        _Route("/openapi.json", pages, "openapi", "public"),
        _Route("/playground/{name:path}", pages, "file"),
        _Route("/", pages, access="public"),
        _Route("/v1", pages, "routes", "public"),  # clients warm their connections here
    ]

    app = falcon.asgi.App()
    app.add_middleware(router)
    app.add_middleware(cloner)
    app.add_middleware(shutdown)
    app.add_middleware(ConnectionTable(_connection_limit(policy)))
    if wyoming_fd is not None:
        app.add_middleware(WyomingServer(service, shutdown, wyoming_fd))
    app.req_options.strip_url_path_trailing_slash = True
    for kind in (Exception, falcon.HTTPError):
        app.add_error_handler(kind, errors.handle)
    for route in routes:
        app.add_route(route.path, route.resource, suffix=route.suffix)
    pages.routes = [
        f"{method} {route.path.replace(':path', '')}"
        for route in routes
        for method in falcon.routing.map_http_methods(route.resource, route.suffix)
        if method != "HEAD"
    ]

    keyless = ("public", "list") if policy.access.public_lists else ("public",)
    public = {route.path for route in routes if route.access in keyless}
    public |= {f"/playground/{name}" for name in pages.files}
    uploads = [route.path for route in routes if route.resource is voices and not route.suffix]
    uploads += [CLONE_PATH, elevenlabs_voices.ADD_PATH]
    _warm()
    limited = RequestLimits(app, policy.client_timeout, uploads)
    with_sockets = websocket.WebSockets(limited, service, shutdown)

    def apply(policy: Policy) -> App:
        voices.policy, models.aliases = policy, policy.aliases
        guarded = Access(with_sockets, policy.access, public, uploads, router.leases)
        return AllowedHosts(guarded, policy.access.hosts) if policy.access.hosts else guarded

    return Tracing(Reloading(policies or Reader(None, Policy), service, apply), policy.quiet)


def _connection_limit(policy: Policy) -> int:
    """Leave a third of the descriptors for Wyoming, the router, voices and spooled replies."""
    files, _ = getrlimit(RLIMIT_NOFILE)
    return policy.max_connections if files < 0 else min(policy.max_connections, files * 2 // 3)


def _warm() -> None:
    """Do the lazy imports now, so that the first request does not block the event loop."""
    encoding.warm()
    normalize("**1** and $2", "en")
