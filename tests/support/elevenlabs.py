"""Minimal clients of ElevenLabs' routes and WebSockets."""

import base64
import json
from contextlib import contextmanager
from urllib.parse import quote, urlencode

import requests

from tests.support.dictating import websocket


def post(cluster, route="", voice="0", query=None, lazily=False, **fields):
    url = f"{cluster.url}/v1/text-to-speech/{quote(voice)}{route}"
    params = {"output_format": "pcm_24000"} if query is None else query
    options = {"params": params, "headers": cluster.headers, "stream": lazily, "timeout": 120}
    return requests.post(url, json=fields, **options)


def audio_of(replies):
    return b"".join(base64.b64decode(reply["audio"] or "") for reply in replies)


def text_of(replies):
    return "".join(
        c for reply in replies if reply["alignment"] for c in reply["alignment"]["chars"]
    )


def starts_of(replies, adds_up):
    """Each word's start in ms. With `adds_up`, a message counts from the end of the last."""
    starts, zero = [], 0
    for alignment in filter(None, (reply["alignment"] for reply in replies)):
        chars, times = alignment["chars"], alignment["charStartTimesMs"]
        starts += [zero + times[i] for i in range(len(chars)) if i == 0 or chars[i - 1] == " "]
        zero += adds_up * (times[-1] + alignment["charDurationsMs"][-1])
    return starts


class Socket:
    """A client of either WebSocket."""

    def __init__(self, socket):
        self.connection, self.receive = socket.connection, socket.receive

    def send(self, text=None, context=None, **fields):
        self.connection.send(json.dumps({"text": text, "context_id": context} | fields))

    def until_final(self, context=None):
        """Read up to a context's last reply, and return its own replies."""
        replies = []
        while not (replies and replies[-1]["isFinal"]):
            if (reply := self.receive())["contextId"] == context:
                replies.append(reply)
        return replies

    def say(self, texts, context="c", **settings):
        """Speak as Pipecat does, on the WebSocket for several texts."""
        self.send(" ", context, **settings)
        for text in texts:
            self.send(text, context)
        self.send(None, context, flush=True)
        self.send(None, context, close_context=True)
        return self.until_final(context)


@contextmanager
def connect(cluster, route="multi-stream-input", voice="0", **query):
    query = urlencode({"output_format": "pcm_24000"} | query)
    with websocket(cluster, f"/v1/text-to-speech/{quote(voice)}/{route}?{query}") as socket:
        yield Socket(socket)
