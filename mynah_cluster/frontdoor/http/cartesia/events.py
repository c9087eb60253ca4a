"""POST /tts/sse."""

import json
import time
from collections.abc import AsyncIterator
from dataclasses import replace

from falcon.asgi import Request, Response

from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.http.bodies import Part
from mynah_cluster.frontdoor.http.replies import Reply, Responder
from mynah_cluster.frontdoor.middleware.tracing import LOG_FIELDS
from mynah_cluster.frontdoor.realtime import cartesia_messages as messages
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.synthesis.request import parse_json
from mynah_cluster.wire.messages import Reason

_EXAMPLE = '{"transcript": "Hello."}'


class CartesiaEvents:
    """Speak a whole text as server-sent events, each of which is a reply of the WebSocket's."""

    def __init__(self, responder: Responder) -> None:
        self._responder = responder

    async def on_post(self, req: Request, resp: Response) -> None:
        began, document = time.monotonic(), parse_json(await req.stream.read(), _EXAMPLE)
        request = messages.whole_request(document, self._responder.service.policy, is_raw=True)
        given = Fields(document).decode(messages.EventsBody)
        reply = await self._responder.start(req, resp, replace(request, timed=given.add_timestamps))
        ids = given.context_id, req.scope[LOG_FIELDS]["request_id"]
        reply.send_stream(_events(reply, await reply.parts(), began, *ids), "text/event-stream")


async def _events(
    reply: Reply, parts: AsyncIterator[Part], began: float, context: str | None, request_id: str
) -> AsyncIterator[bytes]:
    try:
        async for audio, words in parts:
            waited = {"step_time": round((time.monotonic() - began) * 1000, 1)}
            if words:
                yield _event(messages.timestamps(context, words))
            if audio:
                yield _event(messages.chunk(context, audio) | waited)
            began = time.monotonic()
    except RequestError as error:
        yield _event(messages.failure(context, error) | {"done": True, "request_id": request_id})
        raise  # the SDK yields an error like any event, so the connection must break too
    yield _event(messages.done(context, Reason(reply.speech.audio.finish_reason)))


def _event(message: messages.Reply) -> bytes:
    return f"data: {json.dumps(message)}\n\n".encode()
