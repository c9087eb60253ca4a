"""Clients that write to the socket themselves, to send what no well-made client would."""

import http.client
import json
import socket
import struct
from contextlib import contextmanager, suppress

HEALTH = b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n"
_UPGRADE = (
    b"GET /tts/websocket HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)
_CHUNKED = b"POST /v1/tts HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
_LONG = b"a" * (4 << 20)

# Each gets a 431.
HUGE_HEADERS = {
    "one long header": HEALTH[:-2] + b"X: " + _LONG,
    "many headers": HEALTH[:-2] + b"X: a\r\n" * 500_000,
    "just over the limit": HEALTH[:-2] + b"X: " + _LONG[: 64 << 10] + b"\r\n\r\n",
    "a long URL": b"GET /" + _LONG,
    "blank lines": b"\r\n" * 1_000_000,
    "a long trailer": _CHUNKED + b"0\r\nX: " + _LONG,
    "many trailers": _CHUNKED + b"0\r\n" + b"X: a\r\n" * 500_000,
    "a long chunk extension": _CHUNKED + b"1;" + _LONG,
}


def frame(first_byte, payload=b""):
    """Build a short WebSocket frame, masked with zeros."""
    return bytes([first_byte, 0x80 | len(payload), 0, 0, 0, 0]) + payload


# Each gets a close frame with 1008.
FRAME_FLOODS = {
    "empty fragments": frame(0x01) + frame(0x00) * 200_000,
    "one-byte fragments": frame(0x01) + frame(0x00, b" ") * 200_000,
    "pings": frame(0x89) * 200_000,
    "pongs": frame(0x8A) * 200_000,
}
POLICY_VIOLATION = struct.pack("!H", 1008) + b"too many"


def post(**fields):
    body = json.dumps(fields).encode()
    return b"POST /v1/tts HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(body) + body


def connect(cluster, source="127.0.0.1"):
    host, port = cluster.url.removeprefix("http://").split(":")
    return socket.create_connection((host, int(port)), timeout=60, source_address=(source, 0))


def answer(connection, data):
    """Send bytes, and return the status and the JSON of the response."""
    with suppress(ConnectionError):
        connection.sendall(data)
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.load(response)


def read_to_end(connection):
    received = bytearray()
    with suppress(ConnectionError):
        while data := connection.recv(1 << 16):
            received += data
    return bytes(received)


@contextmanager
def upgraded(cluster, source="127.0.0.1"):
    with connect(cluster, source) as connection:
        connection.sendall(_UPGRADE)
        assert connection.recv(4096).startswith(b"HTTP/1.1 101")
        yield connection
