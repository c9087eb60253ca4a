"""An OpenAI-shaped speech server on loopback, with a fault of the test's choosing."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from mynah_cluster.audio.encoding import Encoder

SECOND = bytes(48_000)


class _Handler(BaseHTTPRequestHandler):
    """Streams silence, with the server's fault in every third request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append(body | {"key": self.headers["Authorization"]})
        fault = self.server.fault if body["seed"] % 3 == 1 else None
        if fault == "refusal":
            return self.send_error(503)
        self.send_response(200)
        self.send_header("Content-Type", "text/html" if fault == "a page" else "audio/wav")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with suppress(OSError):
            self.chunk(Encoder("wav", 24_000, 24_000).header())
            self.chunk(SECOND[:26_400] if fault == "stall" else SECOND * 2)
            time.sleep(1.2 if fault == "stall" else 0.02)
            if fault == "truncation":
                self.close_connection = True
                return None
            self.chunk(SECOND * 3)
            self.chunk(b"")
        return None

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *arguments):
        pass


@contextmanager
def planted_server(fault=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.fault, server.seen = fault, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # the soak hangs up on its last streams
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
