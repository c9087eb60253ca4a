"""A stand-in for a cluster's HTTP API, which makes a beep for each word at almost no cost."""

import base64
import json
import threading
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from mynah_cluster.audio.encoding import Encoder
from mynah_cluster.audio.pcm import to_pcm
from mynah_cluster.book.frames import AAC, MP3
from tests.support.sounds import RATE, tone


@cache
def _beep(name):
    """Return a stream's header, a word's bytes, and their seconds."""
    encoder, frames = Encoder(name, RATE, RATE), {"aac": AAC, "mp3": MP3}[name]
    header, body = encoder.header(), encoder.encode(to_pcm(tone(0.28)), last=True)
    return header, body, frames.seconds(len(frames.split(header + body)))


class FakeCluster(ThreadingHTTPServer):
    """`fault(body)` may return a status and headers, "broken", "capped" or "untimed"."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fingerprint, self.key = "one", None
        self.fault = lambda body: None
        self.spoken = []  # the body of each request for a unit

    def handle_error(self, *_):
        pass  # a client that is killed resets its connections


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        card = {"fingerprint": self.server.fingerprint, "languages": ["en"]}
        card["phonemes"] = {"en-US": "aɪkp"}
        workers = [{"model": "fake/beep", "slots": 8}]
        self._send(200, json.dumps(card | {"voices": [{"id": "beep"}], "workers": workers}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            return self._send(401, "{}")
        if "stream_format" not in body:
            return self._send(200, "", {"X-Model": "fake/beep", "X-Voice": "beep"})
        self.server.spoken.append(body)
        if isinstance(fault := self.server.fault(body), tuple):
            return self._send(fault[0], json.dumps({"error": {"message": "not now"}}), fault[1])
        header, beep, seconds = _beep(body["response_format"])
        words = [
            {"word": word, "start": n * seconds, "end": n * seconds + 0.28}
            for n, word in enumerate(body["input"].split())
        ]
        events = [
            ("timestamps", {"words": [] if fault == "untimed" else words}),
            ("delta", {"audio": base64.b64encode(header + beep * len(words)).decode()}),
            ("done", {"finish_reason": "capped" if fault == "capped" else "done"}),
        ][: 2 if fault == "broken" else 3]
        lines = (json.dumps({"type": f"speech.audio.{kind}"} | rest) for kind, rest in events)
        return self._send(200, "".join(f"data: {line}\n\n" for line in lines))

    def _send(self, status, text, headers=None):
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"X-Request-Id": "1", **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@contextmanager
def fake_cluster():
    with FakeCluster() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
