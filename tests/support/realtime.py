"""A client of `/v1/realtime`, on OpenAI's SDK, that checks every event against the SDK's types."""

import base64
import json
from contextlib import contextmanager

from openai import OpenAI
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

_SERVER_EVENT = TypeAdapter(RealtimeServerEvent)


def checked(event):
    """The SDK's object for an event. The SDK itself builds these without validating them."""
    return _SERVER_EVENT.validate_python(event, strict=True)


def message(*texts, role="user", **fields):
    content = [{"type": "input_text", "text": text} for text in texts]
    return {"type": "message", "role": role, "content": content, **fields}


def response(text, metadata=None, **output):
    """The `response` of a `response.create` that speaks one text."""
    fields = {"conversation": "none", "input": [message(text)], "audio": {"output": output}}
    return fields | {"metadata": metadata}


def audio_of(events, response_id=None):
    deltas = (each for each in events if each.type == "response.output_audio.delta")
    wanted = (each for each in deltas if response_id in (None, each.response_id))
    return b"".join(base64.b64decode(each.delta, validate=True) for each in wanted)


def responses(events, kind="done"):
    return [each.response for each in events if each.type == f"response.{kind}"]


class Session:
    """An open connection."""

    def __init__(self, connection):
        self.sdk = connection
        self.created = self.receive()

    def receive(self):
        return checked(json.loads(self.sdk.recv_bytes()))

    def until(self, kind, count=1):
        """Read events up to the `count`th of this kind. Fail at an error that is not awaited."""
        events = []
        while count:
            events.append(event := self.receive())
            count -= event.type == kind
            assert event.type != "error" or kind == "error", event
        return events

    def create(self, text, **output):
        self.sdk.response.create(response=response(text, **output))

    def say(self, text, **output):
        self.create(text, **output)
        events = self.until("response.done")
        assert events[-1].response.status == "completed", events[-1]
        return audio_of(events)


@contextmanager
def session(cluster, key="unused", model="gpt-realtime", **options):
    options = {"proxy": None, "close_timeout": 0.1} | options
    with (
        OpenAI(base_url=f"{cluster.url}/v1", api_key=key) as client,
        client.realtime.connect(model=model, websocket_connection_options=options) as connection,
    ):
        yield Session(connection)
