"""The WebSocket and Wyoming on a server with no key, room for one stream, and a short timeout."""

import re
import signal

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.cluster import BOOK, eventually, serve
from tests.support.dictating import audio_of, payloads, websocket, wyoming

SENTENCE = "The last ferry has left the harbour."


def narrow(folder, *flags):
    return serve("--model", folder, "--workers", 1, "--wyoming-port", 0, "--max-streams", 1, *flags)


@pytest.fixture(scope="module")
def cluster(pocket_folder):
    flags = "--client-timeout", 1, "--cors-origin", "https://app.example.org"
    with narrow(pocket_folder, *flags) as cluster:
        yield cluster


def test_a_page_of_another_site_is_refused(cluster):
    for origin in (cluster.url, "https://app.example.org"):
        with websocket(cluster, origin=origin):
            pass
    with pytest.raises(InvalidStatus) as caught, websocket(cluster, origin="https://example.org"):
        pass
    assert caught.value.response.status_code == 403
    assert b"origin_not_allowed" in caught.value.response.body


def test_what_is_left_open_and_idle_ends(cluster):
    with websocket(cluster) as ws, wyoming(cluster) as writing, wyoming(cluster) as silent:
        ws.send("c", "The ferry", more=True)
        writing.send("synthesize-start")
        assert ws.receive()["error_code"] == writing.receive().data["code"] == "request_timeout"
        assert silent.receive() is None
        assert audio_of(ws.say([SENTENCE], "next"))


@pytest.mark.parametrize("protocol", ["websocket", "wyoming"])
def test_a_reader_that_stalls_is_dropped(cluster, protocol):
    with websocket(cluster, max_queue=1) as ws, wyoming(cluster) as client:
        if protocol == "websocket":
            ws.send("c", BOOK)
        else:
            client.send("synthesize", text=BOOK)
        line = rf"path=\S*{protocol} .*outcome=(unread|abandoned) .*characters={len(BOOK)} audio="
        eventually(lambda: re.search(line, cluster.log))
        eventually(lambda: cluster.active() == [0])


def test_admission_and_then_a_graceful_stop(pocket_folder):
    with (
        narrow(pocket_folder, "--max-queue", 1) as cluster,
        websocket(cluster) as ws,
        wyoming(cluster) as client,
    ):
        text = f"{SENTENCE} It will be back."
        expected, first = cluster.pcm(text), cluster.pcm(SENTENCE)
        ws.send("begun", text[:-5], more=True)
        heard = b""
        while heard != first:
            heard += audio_of(ws.until("chunk"))

        # While it waits for text it has no place, and newcomers fill the worker and the queue.
        with cluster.connect(input=BOOK, stream=True) as speaking:
            eventually(lambda: cluster.active() == [1])
            with cluster.connect(input=BOOK, stream=True):
                eventually(lambda: cluster.health()["queued"] == 1)
                ws.send("new", SENTENCE)
                refused = ws.receive()
                assert (refused["status_code"], refused["error_code"]) == (503, "busy")
                ws.send("begun", text[-5:])
                eventually(lambda: cluster.health()["queued"] == 2)
                speaking.close()
                assert heard + audio_of(ws.until("done")) == expected

        eventually(lambda: cluster.active() == [0])
        ws.send("last", text[:-5], more=True)
        replies = ws.until("chunk")
        client.send("synthesize-start")
        client.send("synthesize-chunk", text=text[:-5])
        events = client.until("audio-chunk")
        with websocket(cluster) as idle, pytest.raises(ConnectionClosed, match="1012"):
            cluster.process.send_signal(signal.SIGTERM)
            idle.receive()
        ws.send("too late", SENTENCE)
        replies += ws.until("error", "too late")
        ws.send("last", text[-5:])
        assert audio_of(replies + ws.until("done")) == expected
        with pytest.raises(ConnectionClosed, match="1012"):
            ws.receive()
        client.send("synthesize-chunk", text=text[-5:])
        client.send("synthesize-stop")
        assert payloads(events + client.until("synthesize-stopped")) == expected
        assert cluster.process.wait(60) == 0
