"""Minimal clients of the Cartesia WebSocket and of Wyoming."""

import base64
import json
import socket
from contextlib import contextmanager
from itertools import pairwise

from websockets.sync.client import connect
from wyoming.event import Event, read_event, write_event

_TIMEOUT_SECONDS = 60  # only keeps a broken test from hanging


def pieces(text, rng):
    """Cut the text at random: in two places, in a quarter of them, or at every character."""
    cuts = sorted(rng.sample(range(1, len(text)), rng.choice([2, len(text) // 4, len(text) - 1])))
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def audio_of(replies, context=None):
    chunks = (r for r in replies if r["type"] == "chunk" and context in (None, r["context_id"]))
    return b"".join(base64.b64decode(chunk["data"]) for chunk in chunks)


def words_of(replies):
    """List each word, with its start and end."""
    lists = (reply["word_timestamps"] for reply in replies if reply["type"] == "timestamps")
    return [
        w for each in lists for w in zip(*map(each.get, ("words", "start", "end")), strict=True)
    ]


class Socket:
    """A client of the Cartesia WebSocket."""

    def __init__(self, connection):
        self.connection = connection

    def send(self, context, text=None, more=False, **fields):
        document = {"context_id": context, "transcript": text, "continue": more} | fields
        self.connection.send(json.dumps(document))

    def cancel(self, context):
        self.connection.send(json.dumps({"context_id": context, "cancel": True}))

    def receive(self):
        return json.loads(self.connection.recv(_TIMEOUT_SECONDS))

    def until(self, kind, context=None):
        """Read replies up to one of this kind. Fail if the context ends first."""
        replies = []
        while True:
            replies.append(reply := self.receive())
            if context in (None, reply["context_id"]):
                if reply["type"] == kind:
                    return replies
                assert reply["type"] not in ("error", "done"), reply

    def say(self, texts, context="c", **fields):
        for text in texts:
            self.send(context, text, more=True, **fields)
        self.send(context, "", **fields)
        return self.until("done", context)


@contextmanager
def websocket(cluster, path="/tts/websocket", headers=None, **options):
    url = cluster.url.replace("http", "ws") + path
    headers = cluster.headers if headers is None else headers
    options = {"proxy": None, "ping_interval": None, "close_timeout": 0.1} | options
    with connect(url, additional_headers=headers, **options) as connection:
        yield Socket(connection)


class Wyoming:
    """A client of the Wyoming port."""

    def __init__(self, file):
        self.file = file

    def send(self, kind, **data):
        write_event(Event(kind, data), self.file)

    def receive(self):
        """Read one event, or return None once the server has closed the connection."""
        return read_event(self.file)

    def until(self, kind):
        events = [self.receive()]
        while events[-1].type != kind:
            assert events[-1].type != "error", events[-1]
            events.append(self.receive())
        return events


def payloads(events):
    return b"".join(event.payload or b"" for event in events)


@contextmanager
def wyoming(cluster):
    address = "127.0.0.1", cluster.wyoming_port
    with (
        socket.create_connection(address, _TIMEOUT_SECONDS) as connection,
        connection.makefile("rwb") as file,
    ):
        yield Wyoming(file)
