"""Headless Chromium with a fake microphone, and a proxy to put between it and a server."""

import http.client
import shutil
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INSECURE_HOST = "speech.test"  # loopback, under a name that a browser does not trust
PREFIX = "/tools/speech"

_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update"),
    f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1",
    "--use-fake-device-for-media-stream",
)
_WATCH = """
document.addEventListener("securitypolicyviolation", (event) => console.error(event.blockedURI));

window.scheduled = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when) {
  const frames = (seconds) => Math.round(seconds * this.context.sampleRate);
  const samples = Array.from(this.buffer.getChannelData(0), (sample) => sample * 32768);
  const piece = { at: frames(when), now: frames(this.context.currentTime), samples };
  this.addEventListener("ended", () => (piece.ended = true));
  scheduled.push(piece);
  start.call(this, when);
};
const stop = AudioBufferSourceNode.prototype.stop;
AudioBufferSourceNode.prototype.stop = function () {
  window.silenced = true;
  stop.call(this);
};

const open = navigator.mediaDevices?.getUserMedia.bind(navigator.mediaDevices);
if (open) {
  navigator.mediaDevices.getUserMedia = async (wish) => (window.microphone = await open(wish));
}
"""


def launch(playwright, *flags):
    path = shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "these tests need chromium on PATH"
    return closing(playwright.chromium.launch(executable_path=path, args=[*_FLAGS, *flags]))


@contextmanager
def visit(browser, url, *, refusals=(), **options):
    """A page that must stay under `url`, and log no error but for the `refusals` of the network."""
    errors, addresses = [], []
    with closing(browser.new_context(**options)) as context:
        context.add_init_script(_WATCH)
        context.on("request", lambda request: addresses.append(request.url))
        page = context.new_page()
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(f"uncaught: {error}"))
        page.goto(f"{url}/")
        yield page

    def is_expected(error):
        return error.startswith("Failed to load") and any(str(r) in error for r in refusals)

    assert [error for error in errors if not is_expected(error)] == []
    # The icons of Chromium's own audio controls are data: addresses.
    assert [each for each in addresses if not each.startswith((url, "blob:", "data:"))] == []


@contextmanager
def proxy(cluster, *, cut_after=None):
    """Serves the cluster under PREFIX, in chunks that split samples. It may cut speech short."""

    class Relay(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            if not self.path.startswith(f"{PREFIX}/"):
                self.send_error(404)
                return
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            upstream = http.client.HTTPConnection(cluster.url.removeprefix("http://"))
            with closing(upstream), suppress(ConnectionError):
                upstream.request(self.command, self.path.removeprefix(PREFIX), body, self.headers)
                self.answer(upstream.getresponse())

        def answer(self, response):
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in ("content-length", "transfer-encoding"):
                    self.send_header(name, value)
            self.send_header("Transfer-Encoding", "chunked")
            self.send_header("Connection", "close")
            self.end_headers()
            sent = 0
            while chunk := response.read(4001):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
                sent += len(chunk)
                if cut_after and self.command == "POST" and sent > cut_after:
                    return
            self.wfile.write(b"0\r\n\r\n")

        def log_message(self, *_):
            pass

        do_GET = do_POST = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{PREFIX}"
        finally:
            server.shutdown()
