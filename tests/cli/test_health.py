import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.cluster import mynah, one_error, serve


def test_it_finds_the_port_as_the_server_does_and_needs_no_key(pocket_folder, tmp_path):
    flags = "--model", pocket_folder, "--workers", 1, "--allowed-hosts", "tts.lan"
    with serve(*flags, env={"MYNAH_API_KEY": "k"}) as cluster:
        port = cluster.url.rpartition(":")[2]
        (tmp_path / "a.toml").write_text(f'port = {port}\nhost = "0.0.0.0"\nmistake = 1')
        for env in ({"MYNAH_PORT": port}, {"MYNAH_CONFIG": str(tmp_path / "a.toml")}):
            assert mynah("health", env=env, check=True).stdout == b"ok\n"
        # The resolver reads this as 127.0.0.1, and the server as a name that it does not allow.
        assert mynah("health", "--host", "127.1", "--port", port, check=True).stdout == b"ok\n"


def test_a_closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        result = mynah("health", "--port", reserved.getsockname()[1])
    assert "no server answers" in one_error(result, 1)


@pytest.mark.parametrize(
    ("status", "body", "why"),
    [(503, b'{"status": "unavailable"}', "is 'unavailable'"), (200, b"<p>", "no health report")],
)
def test_an_answer_that_is_not_healthy(status, body, why):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert why in one_error(mynah("health", "--port", server.server_port), 1)
