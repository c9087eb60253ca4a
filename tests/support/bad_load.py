"""Every kind of bad input, for sending in a loop beside a load of ordinary listeners."""

import time
from contextlib import suppress
from functools import partial

from tests.support import raw_clients as raw
from tests.support.cluster import BOOK
from tests.support.dictating import websocket, wyoming
from tests.support.hostile_texts import HOSTILE_TEXTS
from tests.support.hostile_uploads import hostile_uploads

MARKS = "\u0301\u0316" * 20_000


def bad_inputs():
    """List functions that each send one input to a cluster with a Wyoming port, and check it."""
    return [
        *(partial(_refused, input="Hi.", **{name: MARKS}) for name in ("voice", "model")),
        partial(_refused, input="a[pause:10]" * 60, speed=0.25),
        _wyoming_voice,
        *(partial(_headers, data) for data in raw.HUGE_HEADERS.values()),
        *(partial(_frames, data) for data in raw.FRAME_FLOODS.values()),
        _pipeline,
        _unread_contexts,
        *(partial(_text, text, on) for text in HOSTILE_TEXTS.values() for on in (True, False)),
        *(partial(_upload, data) for data in hostile_uploads().values()),
    ]


def _refused(cluster, **fields):
    assert cluster.post(**fields).status_code == 400


def _wyoming_voice(cluster):
    with wyoming(cluster) as client:
        client.send("synthesize", text="Hi.", voice={"name": MARKS})
        assert client.receive().type == "error"


def _headers(data, cluster):
    with raw.connect(cluster) as connection:
        assert raw.answer(connection, data)[0] == 431


def _frames(data, cluster):
    with raw.upgraded(cluster) as connection:
        with suppress(ConnectionError):
            connection.sendall(data)
        assert raw.POLICY_VIOLATION in raw.read_to_end(connection)


def _pipeline(cluster):
    with raw.connect(cluster) as connection, suppress(TimeoutError):
        connection.settimeout(1)
        connection.sendall(raw.HEALTH * 1_000_000)


def _unread_contexts(cluster):
    with websocket(cluster, max_queue=1) as ws:
        for number in range(64):
            ws.send(str(number), BOOK[:5000])
        time.sleep(2)


def _text(text, normalize, cluster):
    response = cluster.post(input=text, normalize=normalize, max_steps=10)
    assert response.ok or response.json()["error"]["code"] == "busy", response.text


def _upload(data, cluster):
    response = cluster.upload(data)
    assert response.status_code == 400 or response.json()["error"]["code"] == "busy", response.text
