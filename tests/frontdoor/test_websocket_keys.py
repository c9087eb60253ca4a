"""An open WebSocket, when the server's keys change."""

import asyncio
import json

from mynah_cluster.config.policy import AccessRules, Grant, Policy
from mynah_cluster.frontdoor.leases import Leases
from mynah_cluster.frontdoor.middleware.access import Access
from mynah_cluster.frontdoor.middleware.tracing import Tracing
from mynah_cluster.frontdoor.realtime.websocket import WebSockets
from mynah_cluster.frontdoor.shutdown import ShutdownEvent
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.wire.messages import Catalog
from mynah_cluster.worker.local_link import LocalLink
from tests.support.fake_engine import FakeEngine


def test_each_new_context_follows_the_current_keys():
    link, rules = LocalLink(FakeEngine()), AccessRules(keys=("key",))
    link.catalog = Catalog(link.catalog.cards, has_default=True)
    service = SpeechService(link, None, None, Policy(access=rules))
    sockets = WebSockets(None, service, ShutdownEvent())
    app = Tracing(Access(sockets, rules, (), (), Leases(lambda message: True)))
    scope = {"type": "websocket", "path": "/tts/websocket", "headers": []}
    scope["query_string"] = b"api_key=key"
    incoming, outgoing = asyncio.Queue(), asyncio.Queue()

    async def error_under(**rules):
        service.policy = Policy(access=AccessRules(**rules), quiet=True)
        await incoming.put({"type": "websocket.receive", "text": '{"transcript": "Hello."}'})
        while (reply := json.loads((await outgoing.get())["text"]))["type"] == "chunk":
            pass
        return reply.get("error_code")

    async def run():
        serving = asyncio.create_task(app(scope, incoming.get, outgoing.put))
        await incoming.put({"type": "websocket.connect"})
        assert (await outgoing.get())["type"] == "websocket.accept"
        assert await error_under(keys=("other", "key")) is None
        limited = {"key": Grant(name="ann", characters_per_minute=5)}
        assert await error_under(keys=("key",), grants=limited) == "input_too_long"
        assert await error_under(keys=("other",)) == "invalid_api_key"
        await incoming.put({"type": "websocket.disconnect"})
        await serving

    asyncio.run(asyncio.wait_for(link.run(run()), 60))
